//===- Steps.h - The parts of kiln-lower-quantized ------------------------===//

#ifndef KILN_DIALECTS_KILN_QUANTIZATION_STEPS_H
#define KILN_DIALECTS_KILN_QUANTIZATION_STEPS_H

#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Quantization.h"
#include "Kiln/Transforms/Rewriting.h"

namespace kiln::quantization {

using Emitter = mlir::ImplicitLocOpBuilder;

/// Gives the bytes between each `quantize` and its `dequantize`s this type.
void chooseSigns(mlir::func::FuncOp function, DType type);

/// Moves `dequantize` down the graph, and `quantize` up.
void moveConversions(mlir::func::FuncOp function);

/// The result of a `dot` or `conv`, from one of bytes of `inputType` by i8.
/// Null if the operands do not allow that.
Value contractBytes(Emitter &b, Operation *op, DType inputType);

/// Makes the dequantized constant that `op` multiplies by a
/// `dequantize_blocks`.
void keepWeightsInBlocks(DotOp op);

/// Makes the arithmetic before each `quantize` cheaper.
void mergeScales(mlir::func::FuncOp function);

//===----------------------------------------------------------------------===//
// Scales and zero points
//===----------------------------------------------------------------------===//

/// Whether `value` provably stays the same along `axes`, or along all.
bool isInvariant(Value value, ArrayRef<int64_t> axes);
bool isUniform(Value value);

/// `value` without `axes`, along which it is invariant.
Value dropAxes(Emitter &b, Value value, ArrayRef<int64_t> axes);

/// The one number in a uniform `value`, in another shape.
Value refill(Emitter &b, Value value, ArrayRef<Dim> shape);

/// Bytes as `type`. With the other sign they are 128 more or less, which
/// changes nothing if their zero point is too.
Value withSign(Emitter &b, Value bytes, DType type);

/// The value of a constant, or of a few views and conversions of one.
std::optional<Tensor> evaluateConstant(Value value);

} // namespace kiln::quantization

#endif // KILN_DIALECTS_KILN_QUANTIZATION_STEPS_H
