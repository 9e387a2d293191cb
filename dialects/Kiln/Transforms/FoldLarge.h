//===- FoldLarge.h - Folding an op on large weights -----------------------===//

#ifndef KILN_DIALECTS_KILN_TRANSFORMS_FOLDLARGE_H
#define KILN_DIALECTS_KILN_TRANSFORMS_FOLDLARGE_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// What the interpreter gives for `op`, whose operands are known, if it is
/// elementwise or rearranges weights and its result is large. This is quicker,
/// and never holds an operand and the result whole: a weight that only `op`
/// reads, and for which `isOnlyNamer` holds, leaves the store and is freed as
/// it is read. So the caller must replace `op`.
std::optional<Tensor> foldLarge(Operation *op,
                                function_ref<bool(WeightOp)> isOnlyNamer);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_TRANSFORMS_FOLDLARGE_H
