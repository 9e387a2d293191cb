//===- Layers.h - Activations and norms that frameworks share -------------===//
//
// Each activation stays finite for large inputs, and passes NaN on.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_BUILDER_LAYERS_H
#define KILN_BUILDER_LAYERS_H

#include "kiln/Builder/Builder.h"

namespace kiln::build {

/// `x` where it is above zero, and else `negative`.
Expr rectify(Expr x, Expr negative);
/// `x` above zero, and else `expm1(x / width) * height`.
Expr exponentialUnit(Expr x, double height, double width = 1);
Expr softplus(Expr x);
Expr softsign(Expr x);

/// The logarithm of the running sum of `exp(x)`.
Expr cumulateLogSumExp(Expr x, int64_t axis, bool exclusive = false,
                       bool reversed = false);

/// The mean squared deviation from the mean.
Expr variance(Expr x, ArrayRef<int64_t> axes, bool keepDims);

/// `x / (bias + alpha * sum)^beta`, where the sum is of the squares in a window
/// of `size` channels. Those lie along axis 1.
Expr localResponseNorm(Expr x, int64_t size, double alpha, double bias,
                       double beta);

} // namespace kiln::build

#endif // KILN_BUILDER_LAYERS_H
