//===- Weights.h - Which weights change -----------------------------------===//

#ifndef KILN_TRAINING_WEIGHTS_H
#define KILN_TRAINING_WEIGHTS_H

#include "kiln/Builder/Builder.h"
#include "kiln/Training/Options.h"

namespace kiln::build {

/// The weights and variables of `module` that the patterns of `--mutable` name.
SmallVector<std::string> chooseMutable(mlir::ModuleOp module,
                                       ArrayRef<std::string> patterns);

/// The weights and variables that the flags want `entry` to train, in the order
/// of their first use.
SmallVector<std::string> chooseTrainable(mlir::func::FuncOp entry,
                                         const TrainingOptions &options);

/// Declares a variable for each weight in `keys`. Then every entry reads the
/// variable in place of any weight that has one.
void makeVariables(mlir::ModuleOp module, ArrayRef<std::string> keys);

} // namespace kiln::build

#endif // KILN_TRAINING_WEIGHTS_H
