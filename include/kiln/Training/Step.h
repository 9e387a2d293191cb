//===- Step.h - Turns an entry into a training step -----------------------===//

#ifndef KILN_TRAINING_STEP_H
#define KILN_TRAINING_STEP_H

#include "kiln/Builder/Builder.h"
#include "kiln/Training/Options.h"

namespace kiln::build {

/// The names of the step's last input and its output. An underscore is added to
/// the first if the model has an input of that name.
inline constexpr llvm::StringLiteral kLabelsName = "labels", kLossName = "loss";

/// Makes `entry`, whose one output is the tensor that the loss is on, take the
/// labels too, train the weights and give the loss. Those weights become
/// variables in every entry of the module.
void makeTrainingStep(mlir::func::FuncOp entry, const TrainingOptions &options);

} // namespace kiln::build

#endif // KILN_TRAINING_STEP_H
