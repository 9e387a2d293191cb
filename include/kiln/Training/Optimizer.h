//===- Optimizer.h - Updates variables from their gradients ---------------===//

#ifndef KILN_TRAINING_OPTIMIZER_H
#define KILN_TRAINING_OPTIMIZER_H

#include "kiln/Builder/Builder.h"
#include "kiln/Training/Options.h"

namespace kiln::build {

/// Refuses a hyperparameter that is out of its range.
void checkOptions(const OptimizerOptions &options);

/// Adds one step of an optimizer to the entry: checks that the sum of `loss` is
/// finite, and moves `variables` down its gradient. One that the loss does not
/// depend on is left alone. The optimizer's state is in internal variables.
/// With `isShare`, the ranks add up their losses and gradients. Returns the
/// sum.
Expr minimize(Expr loss, ArrayRef<VariableOp> variables,
              const OptimizerOptions &options, bool isShare = false);

/// The first half of that: the sum of `loss`, checked to be finite.
Expr checkLoss(Expr loss);

/// The second half, for variables that hold `values` now. The names of the
/// optimizer's state begin with `prefix`, so that a model can have several. If
/// the bool scalar `condition` is given and false, nothing changes.
void applyGradients(ArrayRef<VariableOp> variables, ArrayRef<Expr> values,
                    SmallVector<Expr> gradients,
                    const OptimizerOptions &options, StringRef prefix = "",
                    Expr condition = {});

/// The values that a gradient of `loss` can reach.
llvm::DenseSet<Value> getDifferentiableSources(Value loss);

} // namespace kiln::build

#endif // KILN_TRAINING_OPTIMIZER_H
