//===- Constants.h - Constant values in the IR ----------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_CONSTANTS_H
#define KILN_DIALECTS_KILN_IR_CONSTANTS_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// The most elements that a `kiln.constant` lists. More go to the weight store.
inline constexpr int64_t kMaxInlineElements = 64;

WeightStore &getWeights(MLIRContext *context);

/// Makes a `constant` or `weight` that holds `value`.
Value createConstant(OpBuilder &builder, Location location, Tensor value);

/// Makes a `constant` of `shape`, which may be symbolic, filled with `scalar`.
Value createSplat(OpBuilder &builder, Location location, ArrayRef<Dim> shape,
                  const Tensor &scalar);
Value createSplat(OpBuilder &builder, Location location, TensorType type,
                  double value);

/// The value of a `constant` or `weight` whose shape is not symbolic. A splat
/// is expanded, and past the limit on folded elements gives nothing, so try
/// `getSplatValue` first.
std::optional<Tensor> getConstantValue(Value value);

/// The scalar that fills a `constant` of any shape, if one does.
std::optional<Tensor> getSplatValue(Value value);

/// Conversions between tensors and the attribute of a `constant`.
Tensor toTensor(mlir::DenseElementsAttr attr);
mlir::DenseElementsAttr toAttribute(MLIRContext *context, const Tensor &value);

/// The scalar that `combiner` leaves every other unchanged with.
Tensor getIdentity(Combiner combiner, DType type);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_CONSTANTS_H
