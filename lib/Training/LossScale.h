//===- LossScale.h - Keeps gradients within the range of f16 --------------===//

#ifndef KILN_LIB_TRAINING_LOSSSCALE_H
#define KILN_LIB_TRAINING_LOSSSCALE_H

#include "kiln/Builder/Builder.h"

namespace kiln::build {

/// What to multiply the loss by. It is a variable, which halves after an
/// overflow and doubles after many steps without one.
Expr readLossScale(Builder &builder);

/// Divides `scale` out of `gradients`, and adjusts the variable. Returns a bool
/// scalar: whether none overflowed, so that the step can be taken.
Expr removeLossScale(MutableArrayRef<Expr> gradients, Expr scale);

} // namespace kiln::build

#endif // KILN_LIB_TRAINING_LOSSSCALE_H
