//===- Parameters.h - Tells parameters from other weights -----------------===//

#ifndef KILN_LIB_TRAINING_PARAMETERS_H
#define KILN_LIB_TRAINING_PARAMETERS_H

#include "Kiln/IR/KilnOps.h"

namespace kiln::build {

/// A weight or variable of the model, and what the entries make of it.
struct Weight {
  TensorType type;
  /// The results of its `kiln.weight` or `kiln.read` ops.
  SmallVector<Value> values;
  bool isVariable = false, isBaked = false;
  /// Whether it is a parameter, if the model says.
  std::optional<bool> isTrainable;
};

/// Why a floating-point weight does not train by default, as the rest of a
/// sentence that starts with its name, or "" if it does.
StringRef explainWhyNoParameter(StringRef name, const Weight &weight);

} // namespace kiln::build

#endif // KILN_LIB_TRAINING_PARAMETERS_H
