//===- Outcome.h - What one call of a model comes to ----------------------===//

#ifndef KILN_TEST_RANDOM_OUTCOME_H
#define KILN_TEST_RANDOM_OUTCOME_H

#include "kiln/Weights/TensorFiles.h"

namespace kiln::check {

struct Outcome {
  /// The message of the check that failed the call, if one did.
  std::optional<std::string> refusal;
  /// The outputs, unless it was refused, and then each variable as "@NAME".
  NamedTensors tensors;
};

} // namespace kiln::check

#endif // KILN_TEST_RANDOM_OUTCOME_H
