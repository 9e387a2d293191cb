//===- Losses.h - The built-in losses -------------------------------------===//
//
// Each is a scalar mean, in f32 at least.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_TRAINING_LOSSES_H
#define KILN_TRAINING_LOSSES_H

#include "kiln/Builder/Builder.h"

namespace kiln::build {

/// `logits` has the classes along its last axis, and the integer `labels` are
/// shaped like its other axes. One that is out of range fails the call.
Expr crossEntropy(Expr logits, Expr labels);

/// `labels` are shaped like `predictions`.
Expr meanSquaredError(Expr predictions, Expr labels);

/// `x` in f32, if it is f16 or bf16.
Expr widen(Expr x);

} // namespace kiln::build

#endif // KILN_TRAINING_LOSSES_H
