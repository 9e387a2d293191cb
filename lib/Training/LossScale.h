//===- LossScale.h - Keeps gradients within the range of f16 --------------===//

#ifndef KILN_LIB_TRAINING_LOSSSCALE_H
#define KILN_LIB_TRAINING_LOSSSCALE_H

#include "kiln/Builder/Builder.h"

namespace kiln::build {

struct ScaledGradients {
  /// With the scale divided out again.
  SmallVector<Expr> gradients;
  /// A bool scalar: whether none overflowed, so that the step can be taken.
  Expr areFinite;
};

/// The gradients of `loss` by `values`, by way of the loss times a scale. The
/// scale is a variable, which halves after an overflow and doubles after many
/// steps without one.
ScaledGradients getScaledGradients(Expr loss, ArrayRef<Expr> values);

} // namespace kiln::build

#endif // KILN_LIB_TRAINING_LOSSSCALE_H
