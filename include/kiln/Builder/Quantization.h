//===- Quantization.h - Tensors of integer levels -------------------------===//

#ifndef KILN_BUILDER_QUANTIZATION_H
#define KILN_BUILDER_QUANTIZATION_H

#include "Kiln/IR/Quantization.h"
#include "kiln/Builder/Ops.h"

namespace kiln::build {

/// A scale and a zero point, each of which broadcasts to the tensor's shape.
struct Quantization {
  Expr scale, zeroPoint;
};

/// The result has the zero point's type. Floats are taken as f32.
Expr quantize(Expr x, Quantization how,
              std::optional<LevelRange> levels = std::nullopt);

/// The result has the scale's type. If `levels` come straight from a
/// `quantize`, gradients pass through the pair as though it did not round.
Expr dequantize(Expr levels, Quantization how);

/// Bytes that span the elements of `x` and zero, with scalars as parameters.
Quantization chooseQuantization(Expr x);

} // namespace kiln::build

#endif // KILN_BUILDER_QUANTIZATION_H
