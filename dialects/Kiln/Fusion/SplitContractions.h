//===- SplitContractions.h - Long sums, in parts for a GPU ----------------===//

#ifndef KILN_DIALECTS_KILN_FUSION_SPLITCONTRACTIONS_H
#define KILN_DIALECTS_KILN_FUSION_SPLITCONTRACTIONS_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// Computes what the float `dot` or `conv` does, but on `lhs` and `rhs`, and in
/// f32 if those are narrow. A long sum with too few results to fill a GPU
/// becomes a batch of partial sums and their reduction.
Value contractInParts(OpBuilder &builder, Operation *op, Value lhs, Value rhs);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_FUSION_SPLITCONTRACTIONS_H
