//===- ChannelBuilder.h - Ops that work along the last axis ---------------===//

#ifndef KILN_DIALECTS_KILN_PRECISION_CHANNELBUILDER_H
#define KILN_DIALECTS_KILN_PRECISION_CHANNELBUILDER_H

#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Quantization.h"
#include "Kiln/Transforms/Rewriting.h"

namespace kiln {

/// Adds ops at one place, under one node's name.
struct ChannelBuilder : OpBuilder {
  /// Inserts before `op`.
  explicit ChannelBuilder(Operation *op)
      : OpBuilder(op), location(op->getLoc()) {}
  /// Inserts after the definition of `value`.
  explicit ChannelBuilder(Value value)
      : OpBuilder(value.getContext()), location(value.getLoc()) {
    setInsertionPointAfterValue(value);
  }

  template <typename Op, typename... Arguments>
  Value make(Arguments &&...arguments) {
    return Op::create(*this, location, std::forward<Arguments>(arguments)...);
  }

  Value constant(const Tensor &value) {
    return createConstant(*this, location, value);
  }
  Value splat(Value like, DType type, double number) {
    return createSplat(*this, location, getTensorType(like).withDType(type),
                       number);
  }

  /// Repeats `small`, which has the `axes` of `like`, along the others.
  Value spread(Value small, Value like, ArrayRef<int64_t> axes) {
    return createOrFold<BroadcastOp>(location, small, getShape(like),
                                     getOtherAxes(axes, getRank(like)));
  }
  Value spreadChannels(Value vector, Value like) {
    return spread(vector, like, getRank(like) - 1);
  }

  /// The levels of `x`. The scale is 1, so that nothing has to divide.
  Value quantize(Value x, Value factors, Value zeroPoint) {
    Value scaled = make<MulOp>(x, spreadChannels(factors, x));
    Value one = splat(x, DType::F32, 1);
    return make<QuantizeOp>(scaled, one, spread(zeroPoint, x, {}));
  }
  Value dequantize(Value levels, Value scale, Value zeroPoint) {
    return make<DequantizeOp>(levels, scale, spread(zeroPoint, levels, {}));
  }

  Location location;
};

} // namespace kiln

#endif // KILN_DIALECTS_KILN_PRECISION_CHANNELBUILDER_H
