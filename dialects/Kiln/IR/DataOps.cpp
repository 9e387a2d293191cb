//===- DataOps.cpp - Ops that make and move elements ----------------------===//

#include "Kiln/IR/Shapes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace kiln;
using namespace kiln::shapes;
using mlir::OperationState;

LogicalResult SizeOp::verify() { return verifyResult(*this, {}, {}); }

LogicalResult IotaOp::verify() {
  return getType().getRank() == 1 ? success()
                                  : emitOpError("must have a result of rank 1");
}

LogicalResult BroadcastOp::verify() {
  if (failed(verifyAxes(*this, getAxes(), getType().getRank())) ||
      failed(verifySameElementType(*this, getInput())))
    return failure();
  return verifyShape(*this, "input", getInput(),
                     dropAxes(getType().getShape(), getAxes()));
}

LogicalResult ReshapeOp::verify() {
  Dim before = getInput().getType().getNumElements();
  Dim after = getType().getNumElements();
  if (before.isConstant() && after.isConstant() && before != after)
    return emitOpError("changes the number of elements from ")
           << before.str() << " to " << after.str();
  return verifySameElementType(*this, getInput());
}

void TransposeOp::build(OpBuilder &builder, OperationState &state, Value input,
                        ArrayRef<int64_t> permutation) {
  build(builder, state,
        withShape(input, mlir::applyPermutation(getShape(input), permutation)),
        input, permutation);
}

LogicalResult TransposeOp::verify() {
  ArrayRef<int64_t> order = getPermutation();
  SmallVector<int64_t> sorted(order);
  llvm::sort(sorted);
  if (!llvm::equal(sorted, llvm::seq(getRank(getInput()))))
    return emitOpError("needs a permutation of ")
           << getRank(getInput()) << " axes, but has [" << order << "]";
  return verifyResult(*this, getInput(),
                      mlir::applyPermutation(getShape(getInput()), order));
}

LogicalResult SliceOp::verify() {
  int64_t rank = getRank(getInput());
  if (std::ssize(getStarts()) != rank || std::ssize(getSteps()) != rank ||
      getType().getRank() != rank)
    return emitOpError("needs a start, a step and a size for each of ")
           << rank << " axes";
  for (auto [start, step, size, extent] :
       llvm::zip(getStarts(), getSteps(), getType().getShape(),
                 getShape(getInput()))) {
    if (step == 0)
      return emitOpError("has a step of zero");
    // An empty slice reads nothing, wherever it starts.
    if (size.getBounds().low <= 0)
      continue;
    if (failed(verifyReach(*this, start, 1)) ||
        failed(verifyReach(*this, size - 1, step)))
      return failure();
    for (Dim at : {start, start + (size - 1) * step})
      if (at.getBounds().high < 0 || (at - extent).getBounds().low >= 0)
        return emitOpError("reads element ")
               << at.str() << " of an axis of size " << extent.str();
  }
  return verifySameElementType(*this, getInput());
}

static Shape getPaddedShape(Value input, ArrayRef<Dim> low,
                            ArrayRef<Dim> high) {
  Shape shape;
  for (auto [size, before, after] : llvm::zip(getShape(input), low, high))
    shape.push_back(before + size + after);
  return shape;
}

void PadOp::build(OpBuilder &builder, OperationState &state, Value input,
                  Value value, ArrayRef<Dim> low, ArrayRef<Dim> high) {
  build(builder, state, withShape(input, getPaddedShape(input, low, high)),
        input, value, low, high);
}

LogicalResult PadOp::verify() {
  int64_t rank = getRank(getInput());
  if (failed(verifyPadding(*this, getLow(), rank)) ||
      failed(verifyPadding(*this, getHigh(), rank)) ||
      failed(verifyShape(*this, "value", getValue(), {})))
    return failure();
  return verifyResult(*this, getOperands(),
                      getPaddedShape(getInput(), getLow(), getHigh()));
}

static Shape getJoinedShape(ValueRange inputs, int64_t axis) {
  Shape shape(getShape(inputs.front()));
  for (Value input : inputs.drop_front())
    shape[axis] = shape[axis] + getShape(input)[axis];
  return shape;
}

void ConcatOp::build(OpBuilder &builder, OperationState &state,
                     ValueRange inputs, int64_t axis) {
  build(builder, state, withShape(inputs[0], getJoinedShape(inputs, axis)),
        inputs, axis);
}

LogicalResult ConcatOp::verify() {
  if (getInputs().empty())
    return emitOpError("needs an input");
  if (failed(verifyAxes(*this, getAxis(), getType().getRank())))
    return failure();
  for (Value input : getInputs()) {
    Shape expected(getType().getShape());
    if (getAxis() < getRank(input))
      expected[getAxis()] = getShape(input)[getAxis()];
    if (failed(verifyShape(*this, "input", input, expected)))
      return failure();
  }
  return verifyResult(*this, getInputs(),
                      getJoinedShape(getInputs(), getAxis()));
}

static Shape getGatheredShape(Value input, Value indices, int64_t axis,
                              int64_t batchRank) {
  Shape shape(getShape(input).take_front(axis));
  llvm::append_range(shape, getShape(indices).drop_front(batchRank));
  llvm::append_range(shape, getShape(input).drop_front(axis + 1));
  return shape;
}

static LogicalResult verifyIndexing(Operation *op, Value input, Value indices,
                                    int64_t axis, int64_t batchRank) {
  if (failed(verifyAxes(op, axis, getRank(input))))
    return failure();
  if (batchRank < 0 || batchRank > axis || batchRank > getRank(indices) ||
      getShape(input).take_front(batchRank) !=
          getShape(indices).take_front(batchRank))
    return op->emitOpError("needs input and indices to share ")
           << batchRank << " leading axes, all before axis " << axis;
  return success();
}

void GatherOp::build(OpBuilder &builder, OperationState &state, Value input,
                     Value indices, int64_t axis, int64_t batchRank) {
  build(builder, state,
        withShape(input, getGatheredShape(input, indices, axis, batchRank)),
        input, indices, axis, batchRank);
}

LogicalResult GatherOp::verify() {
  if (failed(verifyIndexing(*this, getInput(), getIndices(), getAxis(),
                            getBatchRank())))
    return failure();
  return verifyResult(
      *this, getInput(),
      getGatheredShape(getInput(), getIndices(), getAxis(), getBatchRank()));
}

LogicalResult ScatterOp::verify() {
  if (failed(verifyIndexing(*this, getInput(), getIndices(), getAxis(),
                            getBatchRank())) ||
      failed(verifySameElementType(*this, getUpdates())))
    return failure();
  return verifyShape(
      *this, "updates", getUpdates(),
      getGatheredShape(getInput(), getIndices(), getAxis(), getBatchRank()));
}

void ArgSortOp::build(OpBuilder &builder, OperationState &state, Value input,
                      bool descending) {
  build(builder, state, getTensorType(input).withDType(DType::I64), input,
        descending);
}

LogicalResult ArgSortOp::verify() {
  if (getRank(getInput()) == 0 || getType().getDType() != DType::I64)
    return emitOpError("needs an axis to sort, and an i64 result");
  return verifyResult(*this, {}, getShape(getInput()));
}

static Shape getPackedShape(Value input, int64_t batchRank, Dim width) {
  Shape shape(getShape(input));
  Dim panels = ceilDiv(shape.back(), width);
  shape.back() = width;
  shape.insert(shape.begin() + batchRank, panels);
  return shape;
}

static LogicalResult verifyPacking(Operation *op, Value plain, Value packed,
                                   int64_t batchRank) {
  if (failed(verifyAxes(op, batchRank, getRank(plain))) ||
      failed(verifySameElementType(op, op->getOperands())))
    return failure();
  if (getRank(packed) == 0 ||
      getShape(packed).back().asConstant().value_or(0) <= 0)
    return op->emitOpError("needs panels of a constant, positive width");
  return verifyShape(op, "packed tensor", packed,
                     getPackedShape(plain, batchRank, getShape(packed).back()));
}

void PackOp::build(OpBuilder &builder, OperationState &state, Value input,
                   int64_t batchRank, int64_t width) {
  build(builder, state,
        withShape(input, getPackedShape(input, batchRank, width)), input,
        batchRank);
}

LogicalResult PackOp::verify() {
  return verifyPacking(*this, getInput(), getResult(), getBatchRank());
}

LogicalResult UnpackOp::verify() {
  ArrayRef<Dim> shape = getType().getShape();
  if (getInterleave() != 1 &&
      (getInterleave() < 1 || getBatchRank() > std::ssize(shape) - 2 ||
       shape.size() < 2 ||
       floorMod(shape.drop_back().back(), getInterleave()) != 0))
    return emitOpError("needs whole groups of rows to interleave");
  return verifyPacking(*this, getResult(), getInput(), getBatchRank());
}
