//===- Channels.cpp - Constants with a number for each channel ------------===//

#include "Kiln/Transforms/Channels.h"

#include "Kiln/IR/Constants.h"
#include "Kiln/Transforms/Rewriting.h"

using namespace kiln;

std::optional<ChannelValues> kiln::getChannelValues(Value value) {
  Dim last = getRank(value) == 0 ? 1 : getShape(value).back();
  if (std::optional<double> number = getSplatNumber(value))
    return ChannelValues(*number, last.asConstant().value_or(1));
  if (auto broadcast = value.getDefiningOp<BroadcastOp>()) {
    if (llvm::is_contained(broadcast.getAxes(), getRank(value) - 1))
      return std::nullopt;
    value = broadcast.getInput();
  }
  if (getTensorType(value).getNumElements() != last)
    return std::nullopt;
  std::optional<Tensor> constant = getConstantValue(value);
  if (!constant)
    return std::nullopt;
  ChannelValues values(constant->getNumElements());
  for (int64_t c = 0; c < constant->getNumElements(); ++c)
    values[c] = constant->getAsDouble(c);
  return values;
}

Value kiln::createChannelConstant(OpBuilder &builder, Location location,
                                  const ChannelValues &values, Value like,
                                  ArrayRef<int64_t> axes) {
  ArrayRef<Dim> shape = getShape(like);
  Tensor constant(getDType(like), *asConstants(takeAxes(shape, axes)));
  for (int64_t c = 0; c < constant.getNumElements(); ++c)
    constant.setFromDouble(c, values[c]);
  return builder.createOrFold<BroadcastOp>(
      location, createConstant(builder, location, constant), shape,
      getOtherAxes(axes, getRank(like)));
}

std::optional<ScaleAndShift> kiln::getScaleAndShift(BatchNormOp op) {
  if (op.getAxis() != op.getType().getRank() - 1)
    return std::nullopt;
  auto scale = getChannelValues(op.getScale());
  auto bias = getChannelValues(op.getBias());
  auto mean = getChannelValues(op.getMean());
  auto variance = getChannelValues(op.getVariance());
  if (!scale || !bias || !mean || !variance)
    return std::nullopt;
  ChannelValues factor =
      *scale / std::sqrt(*variance + op.getEpsilon().convertToDouble());
  return ScaleAndShift{factor, *bias - *mean * factor};
}
