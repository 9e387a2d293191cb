//===- Parameters.cpp - Scales and zero points ----------------------------===//

#include "Kiln/Quantization/Steps.h"
#include "kiln/Interpreter/Interpreter.h"

using namespace kiln;
using namespace kiln::quantization;

bool quantization::isInvariant(Value value, ArrayRef<int64_t> axes) {
  Axes repeated = getRepeatedAxes(value);
  return llvm::all_of(axes, [&](int64_t axis) {
    return getShape(value)[axis] == 1 || llvm::is_contained(repeated, axis);
  });
}

bool quantization::isUniform(Value value) {
  return isInvariant(value, getOtherAxes({}, getRank(value)));
}

Value quantization::dropAxes(Emitter &b, Value value, ArrayRef<int64_t> axes) {
  Axes kept = getOtherAxes(axes, getRank(value));
  Shape shape = takeAxes(getShape(value), kept), stored;
  if (std::optional<Tensor> scalar = getSplatValue(value))
    return createSplat(b, b.getLoc(), shape, *scalar);
  Axes repeated = getRepeatedAxes(value), added;
  for (auto [position, axis] : llvm::enumerate(kept)) {
    if (llvm::is_contained(repeated, axis))
      added.push_back(int64_t(position));
    else
      stored.push_back(shape[position]);
  }
  if (auto broadcast = value.getDefiningOp<BroadcastOp>())
    value = broadcast.getInput();
  return b.createOrFold<BroadcastOp>(b.createOrFold<ReshapeOp>(value, stored),
                                     shape, added);
}

Value quantization::refill(Emitter &b, Value value, ArrayRef<Dim> shape) {
  Value scalar = dropAxes(b, value, getOtherAxes({}, getRank(value)));
  return b.createOrFold<BroadcastOp>(scalar, shape,
                                     getOtherAxes({}, std::ssize(shape)));
}

Value quantization::withSign(Emitter &b, Value bytes, DType type) {
  if (getDType(bytes) == type)
    return bytes;
  TensorType from = getTensorType(bytes);
  double shift = type == DType::I8 ? -128 : 128;
  if (std::optional<double> number = getSplatNumber(bytes))
    return createSplat(b, b.getLoc(), from.withDType(type), *number + shift);
  if (auto broadcast = bytes.getDefiningOp<BroadcastOp>())
    return BroadcastOp::create(b, withSign(b, broadcast.getInput(), type),
                               from.getShape(), broadcast.getAxes());
  Value topBit = createSplat(b, b.getLoc(), from, -shift);
  return ConvertOp::create(b, XorOp::create(b, bytes, topBit), type);
}

static bool isComputable(Value value, int depth) {
  Operation *op = value.getDefiningOp();
  if (!op || depth == 0 || !asConstants(getShape(value)))
    return false;
  if (isa<ConstantOp, WeightOp>(op))
    return isa<ConstantOp>(op) || getConstantValue(value);
  auto slice = dyn_cast<SliceOp>(op);
  return (isView(op) || isa<ConvertOp, DequantizeOp>(op)) &&
         (!slice || asConstants(slice.getStarts())) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return isComputable(operand, depth - 1);
         });
}

static Tensor compute(Value value) {
  Operation *op = value.getDefiningOp();
  SmallVector<Tensor, 0> operands(llvm::map_range(op->getOperands(), compute));
  return evaluate(op, operands, {});
}

std::optional<Tensor> quantization::evaluateConstant(Value value) {
  constexpr int kMaxDepth = 12;
  return isComputable(value, kMaxDepth) ? std::optional(compute(value))
                                        : std::nullopt;
}
