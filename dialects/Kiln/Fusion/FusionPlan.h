//===- FusionPlan.h - Which tensors are stored ----------------------------===//

#ifndef KILN_DIALECTS_KILN_FUSION_FUSIONPLAN_H
#define KILN_DIALECTS_KILN_FUSION_FUSIONPLAN_H

#include "Kiln/IR/KilnOps.h"

#include "llvm/ADT/DenseSet.h"

namespace kiln {

/// The most views that a kernel reads one tensor through. A longer chain is
/// stored on the way, or copying it into each reader would be quadratic.
inline constexpr int64_t kMaxViewsPerRead = 64;

/// Whether `op` gives a kernel its loops, and so does most of its work.
bool isAnchor(Operation *op);

/// Whether `op` is a constant that is data in the object, not a value in code.
bool isStoredConstant(Operation *op);

/// Whether the host program runs `op` itself, with its results in memory.
bool isHostOp(Operation *op);

/// Whether the kernel that stores `root` loops over its operand and writes
/// through the transpose, which lets a contraction be that operand.
bool storesTransposed(Operation *root);

/// The tensor that `value` is a reshape of, and so shares a buffer with.
Value skipReshapes(Value value);

/// Chooses the ops of `block` whose results are written to memory. Every other
/// op is computed inside the kernels that read it.
llvm::DenseSet<Operation *> chooseStoredOps(mlir::Block &block);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_FUSION_FUSIONPLAN_H
