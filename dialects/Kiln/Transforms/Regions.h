//===- Regions.h - Editing branches and loops -----------------------------===//

#ifndef KILN_DIALECTS_KILN_TRANSFORMS_REGIONS_H
#define KILN_DIALECTS_KILN_TRANSFORMS_REGIONS_H

#include "Kiln/IR/KilnOps.h"

#include "llvm/ADT/BitVector.h"

namespace kiln {

inline bool isLoop(Operation *op) { return isa<WhileOp, ScanOp>(op); }
inline bool isControlFlow(Operation *op) { return isa<IfOp>(op) || isLoop(op); }

/// The initial values of what a loop carries. Carried value `i` is also
/// argument `i` of the body and result `i`.
mlir::MutableOperandRange getInits(Operation *loop);

/// What a region of a branch or loop yields for the op's results, in order.
mlir::MutableOperandRange getYielded(mlir::Region &region);

/// Replaces `op` by one that has more results, of `types`, from `position` on.
/// The caller sees to the operands and the regions.
Operation *insertResults(Operation *op, unsigned position,
                         mlir::TypeRange types);

/// Replaces `op` by one without the unused results in `dropped`, and without
/// the sizes that it bound for those and for arguments that are gone.
Operation *eraseResults(Operation *op, const llvm::BitVector &dropped);

/// Empties the region of a branch or loop that holds `failing`, which can never
/// pass, of all else. It then yields placeholders.
void keepOnlyFailure(RequireOp failing);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_TRANSFORMS_REGIONS_H
