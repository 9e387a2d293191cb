//===- BlockWeights.cpp - Weights of a few bits each ----------------------===//

#include "Kiln/IR/BlockWeights.h"

using namespace kiln;

#define GET_OP_CLASSES
#include "Kiln/IR/BlockWeightsOps.cpp.inc"

static int64_t getRowsPerElement(Value input, int64_t bits) {
  return getDType(input) == DType::U32 ? 32 / bits : 1;
}

int64_t DequantizeBlocksOp::getRowsPerElement() {
  return ::getRowsPerElement(getInput(), getBits());
}

void DequantizeBlocksOp::build(OpBuilder &builder, mlir::OperationState &state,
                               Value input, Value scale, Value zero,
                               int64_t block, int64_t bits) {
  Shape shape(getShape(input));
  shape.front() = shape.front() * ::getRowsPerElement(input, bits);
  build(builder, state, getTensorType(scale).withShape(shape), input, scale,
        zero, block, bits);
}

LogicalResult DequantizeBlocksOp::verify() {
  if (getBlock() < 1 || getBlock() > kMaxSymbolValue ||
      (getBits() != 4 && getBits() != 8))
    return emitOpError("needs a positive block, and 4 or 8 bits");
  DType type = getDType(getInput());
  if ((type != DType::U8 && type != DType::U32) || getRank(getInput()) != 2 ||
      !asConstants(getShape(getInput())))
    return emitOpError("needs a ui8 or ui32 matrix of constant sizes");
  Dim rows = getShape(getInput())[0] * getRowsPerElement();
  Dim columns = getShape(getInput())[1];
  auto getMatrix = [&](Dim height) {
    return getType().withDType(DType::F32).withShape({height, columns});
  };
  if (getType() != getMatrix(rows))
    return emitOpError("must give ") << getMatrix(rows);
  TensorType perBlock = getMatrix(ceilDiv(rows, getBlock()));
  for (Value operand : getOperands().drop_front())
    if (operand.getType() != perBlock)
      return emitOpError("needs scales and zero points of ") << perBlock;
  return success();
}
