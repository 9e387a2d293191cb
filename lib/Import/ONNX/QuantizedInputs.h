//===- QuantizedInputs.h - Operands with a scale and a zero point ---------===//
//
// An op on quantized tensors is imported as the float op between `dequantize`
// and `quantize`, which kiln-lower-quantized turns back into integer
// arithmetic.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_IMPORT_ONNX_QUANTIZEDINPUTS_H
#define KILN_LIB_IMPORT_ONNX_QUANTIZEDINPUTS_H

#include "Node.h"
#include "kiln/Builder/Quantization.h"

namespace kiln::onnx {

/// What the elements of a scale or zero point are for, if there are several.
enum class Per : uint8_t { Tensor, Row, Column, Filter };

/// The positions of a quantized operand's inputs. The zero point may be left
/// out. Without a scale the operand stands for int32 numbers.
struct QuantizedInput {
  int64_t levels;
  std::optional<int64_t> scale;
  int64_t zeroPoint;
  Per per = Per::Tensor;
};

/// The three inputs from `first` on.
inline QuantizedInput inputsFrom(int64_t first, Per per = Per::Tensor) {
  return {first, first + 1, first + 2, per};
}

/// The numbers that an operand stands for, in f32 or i32.
Expr readQuantized(Node &node, const QuantizedInput &input);

/// Quantizes a result by the input `scale` and the zero point after it. If that
/// is left out, the result has the type of input 0.
Expr writeQuantized(Node &node, Expr result, int64_t scale);

/// An int32 bias whose scale is the product of the inputs `scales`.
Expr readBias(Node &node, int64_t index, std::array<int64_t, 2> scales);

/// The type of `tensor` in the file, if it is packed there.
std::optional<PackedType> findPackedType(Node &node, Value tensor);

/// `x`, rounded to bytes that span its elements.
Expr roundDynamically(Expr x);

/// An LSTM that applies `prepare` to its state before each product.
Binding importLSTMWith(Node &node, function_ref<Expr(Expr)> prepare);

} // namespace kiln::onnx

#endif // KILN_LIB_IMPORT_ONNX_QUANTIZEDINPUTS_H
