//===- Quantization.cpp - Between floats and integer levels ---------------===//

#include "Kiln/IR/Quantization.h"

using namespace kiln;

#define GET_OP_CLASSES
#include "Kiln/IR/QuantizationOps.cpp.inc"

LevelRange LevelRange::of(DType type) {
  int64_t count = int64_t(1) << (getByteSize(type) * 8);
  int64_t lowest = isSignedInteger(type) ? -count / 2 : 0;
  return {lowest, lowest + count - 1};
}

void QuantizeOp::build(OpBuilder &builder, mlir::OperationState &state,
                       Value input, Value scale, Value zeroPoint,
                       std::optional<LevelRange> levels) {
  mlir::DenseI64ArrayAttr attr;
  if (levels && *levels != LevelRange::of(getDType(zeroPoint)))
    attr = builder.getDenseI64ArrayAttr({levels->lowest, levels->highest});
  build(builder, state, zeroPoint.getType(), input, scale, zeroPoint, attr);
}

LevelRange QuantizeOp::getLevelRange() {
  if (std::optional<ArrayRef<int64_t>> levels = getLevels())
    return {levels->front(), levels->back()};
  return LevelRange::of(getType().getDType());
}

static LogicalResult verifyScale(Operation *op, Value scale) {
  DType type = getDType(scale);
  if (type != DType::F32 && type != DType::I32 && !isNarrowFloat(type))
    return op->emitOpError("cannot have a scale of ") << getName(type);
  return success();
}

LogicalResult QuantizeOp::verify() {
  DType type = getType().getDType();
  if (getByteSize(type) > 2)
    return emitOpError("gives 8 or 16 bits, not ") << getName(type);
  if (getLevels() && getLevels()->size() != 2)
    return emitOpError("needs a lowest and a highest level");
  LevelRange all = LevelRange::of(type), levels = getLevelRange();
  if (levels.lowest < all.lowest || levels.lowest > levels.highest ||
      levels.highest > all.highest)
    return emitOpError("has the levels ")
           << levels.lowest << " to " << levels.highest
           << ", which are no range of " << getName(type);
  return verifyScale(*this, getScale());
}

LogicalResult DequantizeOp::verify() {
  DType type = getDType(getInput());
  if (getByteSize(type) > 2 && type != DType::I32)
    return emitOpError("takes 8 or 16 bits, or i32, not ") << getName(type);
  return verifyScale(*this, getScale());
}
