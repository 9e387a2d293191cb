//===- Activity.h - Which values need a gradient --------------------------===//

#ifndef KILN_DIALECTS_KILN_AUTODIFF_ACTIVITY_H
#define KILN_DIALECTS_KILN_AUTODIFF_ACTIVITY_H

#include "Kiln/IR/KilnOps.h"

#include "llvm/ADT/DenseSet.h"

namespace kiln::autodiff {

/// A `while` or `scan`, seen as the more general of the two.
struct Loop {
  explicit Loop(Operation *op);

  mlir::Block *body;
  ValueRange inits, inputs;
  /// The next carried values, and then the rows of the stacks.
  ValueRange yielded;
};

/// The values, in regions too, that lie on a differentiable path from `inputs`
/// to `outputs`. Paths stay within `scope`, and do not go round the loops that
/// hold the block `here`.
llvm::DenseSet<Value> findActiveValues(ValueRange outputs, ValueRange inputs,
                                       mlir::Region &scope, mlir::Block &here);

} // namespace kiln::autodiff

#endif // KILN_DIALECTS_KILN_AUTODIFF_ACTIVITY_H
