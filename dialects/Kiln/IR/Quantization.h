//===- Quantization.h - Between floats and integer levels -----------------===//
//
// `quantize` and `dequantize` are elementwise. A scale or zero point for the
// whole tensor is a splat, and one for each channel is a `broadcast`, so views
// pass through both ops as through any other.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_QUANTIZATION_H
#define KILN_DIALECTS_KILN_IR_QUANTIZATION_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// Marks a `mul` and an `add` that may run as one fused multiply-add.
inline constexpr llvm::StringLiteral kMayFuseAttr = "may_fuse";

/// The integers that a `quantize` may give.
struct LevelRange {
  int64_t lowest, highest;

  /// All the values of an integer type of up to 32 bits.
  static LevelRange of(DType type);
  bool operator==(const LevelRange &) const = default;
};

} // namespace kiln

#define GET_OP_CLASSES
#include "Kiln/IR/QuantizationOps.h.inc"

#endif // KILN_DIALECTS_KILN_IR_QUANTIZATION_H
