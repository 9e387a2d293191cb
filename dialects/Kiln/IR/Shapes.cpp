//===- Shapes.cpp - Result types and verifiers ----------------------------===//
//
// An op's builder and its verifier share one function that gives the result's
// shape, so the two cannot disagree.
//
//===----------------------------------------------------------------------===//

#include "Kiln/IR/KilnOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace kiln;
using mlir::OperationState;

static LogicalResult verifyShape(Operation *op, const Twine &what, Value value,
                                 ArrayRef<Dim> expected) {
  if (getShape(value) == expected)
    return success();
  return op->emitOpError() << what << " has shape " << toString(getShape(value))
                           << ", but " << toString(expected) << " is expected";
}

static LogicalResult verifySameElementType(Operation *op, ValueRange values) {
  mlir::Type expected = getTensorType(op->getResult(0)).getElementType();
  for (Value value : values)
    if (getTensorType(value).getElementType() != expected)
      return op->emitOpError("has an operand of element type ")
             << getTensorType(value).getElementType() << " but a result of "
             << expected;
  return success();
}

/// Verifies the result's shape, and that `data` have its element type.
static LogicalResult verifyResult(Operation *op, ValueRange data,
                                  ArrayRef<Dim> expected) {
  if (failed(verifySameElementType(op, data)))
    return failure();
  return verifyShape(op, "result", op->getResult(0), expected);
}

static LogicalResult verifyAxes(Operation *op, ArrayRef<int64_t> axes,
                                int64_t rank) {
  int64_t previous = -1;
  for (int64_t axis : axes) {
    if (axis <= previous || axis >= rank)
      return op->emitOpError("needs increasing axes below the rank ")
             << rank << ", but has [" << axes << "]";
    previous = axis;
  }
  return success();
}

static LogicalResult verifyPadding(Operation *op, ArrayRef<Dim> amounts,
                                   int64_t count) {
  if (std::ssize(amounts) != count)
    return op->emitOpError("needs ")
           << count << " padding amounts, but has " << toString(amounts);
  for (Dim amount : amounts)
    if (amount.getBounds().high < 0)
      return op->emitOpError("has negative padding ") << toString(amounts);
  return success();
}

static Shape dropAxes(ArrayRef<Dim> shape, ArrayRef<int64_t> axes) {
  Shape result;
  for (auto [axis, dim] : llvm::enumerate(shape))
    if (!llvm::is_contained(axes, int64_t(axis)))
      result.push_back(dim);
  return result;
}

static TensorType withShape(Value like, ArrayRef<Dim> shape) {
  return getTensorType(like).withShape(shape);
}

LogicalResult trait::verifySameShapes(Operation *op) {
  // Traits are verified before the operands' type constraints.
  auto result = dyn_cast<TensorType>(op->getResult(0).getType());
  for (Value operand : op->getOperands())
    if (result && isa<TensorType>(operand.getType()) &&
        failed(verifyShape(op, "operand", operand, result.getShape())))
      return failure();
  return success();
}

//===----------------------------------------------------------------------===//
// Making and moving elements
//===----------------------------------------------------------------------===//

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

//===----------------------------------------------------------------------===//
// Combining elements
//===----------------------------------------------------------------------===//

void ReduceOp::build(OpBuilder &builder, OperationState &state,
                     Combiner combiner, Value input, ArrayRef<int64_t> axes) {
  build(builder, state, withShape(input, dropAxes(getShape(input), axes)),
        combiner, input, axes);
}

LogicalResult ReduceOp::verify() {
  if (failed(verifyAxes(*this, getAxes(), getRank(getInput()))))
    return failure();
  if (getType().getDType() == DType::Bool &&
      (getCombiner() == Combiner::Add || getCombiner() == Combiner::Mul))
    return emitOpError("combines bool only with max or min");
  return verifyResult(*this, getInput(),
                      dropAxes(getShape(getInput()), getAxes()));
}

LogicalResult CumulateOp::verify() {
  return verifyAxes(*this, getAxis(), getType().getRank());
}

static Shape getDotShape(Value lhs, Value rhs) {
  Shape shape(getShape(lhs));
  shape.back() = getShape(rhs).back();
  return shape;
}

void DotOp::build(OpBuilder &builder, OperationState &state, Value lhs,
                  Value rhs) {
  build(builder, state, withShape(lhs, getDotShape(lhs, rhs)), lhs, rhs);
}

LogicalResult DotOp::verify() {
  if (getBatchRank() < 0 || getRank(getLhs()) <= getBatchRank())
    return emitOpError("cannot multiply ")
           << toString(getShape(getLhs())) << " by "
           << toString(getShape(getRhs()));
  Shape expected(getShape(getLhs()).take_front(getBatchRank()));
  expected.append({getShape(getLhs()).back(), getShape(getRhs()).back()});
  if (failed(verifyShape(*this, "rhs", getRhs(), expected)))
    return failure();
  return verifyResult(*this, getOperands(), getDotShape(getLhs(), getRhs()));
}

Dim Window::getOutputSize(int64_t axis, Dim inputSize, Dim taps) const {
  Dim span = (taps - 1) * dilations[axis] + 1;
  return floorDiv(low[axis] + inputSize + high[axis] - span, strides[axis]) + 1;
}

template <typename WindowOp>
static Window readWindow(WindowOp op) {
  return {SmallVector<int64_t>(op.getStrides()),
          SmallVector<int64_t>(op.getDilations()), Shape(op.getLow()),
          Shape(op.getHigh())};
}

Window ConvOp::getWindow() { return readWindow(*this); }

Window PoolOp::getWindow() { return readWindow(*this); }

static Shape getWindowedShape(Value input, ArrayRef<Dim> taps,
                              const Window &window) {
  Shape shape(getShape(input));
  for (int64_t axis : llvm::seq(std::ssize(taps)))
    shape[axis + 1] = window.getOutputSize(axis, shape[axis + 1], taps[axis]);
  return shape;
}

static LogicalResult verifyWindow(Operation *op, const Window &window,
                                  int64_t count) {
  auto isValid = [&](ArrayRef<int64_t> steps) {
    return std::ssize(steps) == count &&
           llvm::all_of(steps, [](int64_t step) { return step > 0; });
  };
  if (count < 1 || !isValid(window.strides) || !isValid(window.dilations))
    return op->emitOpError("needs one or more spatial axes, with a positive "
                           "stride and dilation for each");
  return success(succeeded(verifyPadding(op, window.low, count)) &&
                 succeeded(verifyPadding(op, window.high, count)));
}

static Shape getConvShape(Value input, Value filter, const Window &window) {
  ArrayRef<Dim> sizes = getShape(filter);
  Shape shape =
      getWindowedShape(input, sizes.drop_front().drop_back(2), window);
  shape.back() = sizes.front() * sizes.back();
  return shape;
}

void ConvOp::build(OpBuilder &builder, OperationState &state, Value input,
                   Value filter, const Window &window) {
  build(builder, state, withShape(input, getConvShape(input, filter, window)),
        input, filter, window.strides, window.dilations, window.low,
        window.high);
}

LogicalResult ConvOp::verify() {
  ArrayRef<Dim> input = getShape(getInput()), filter = getShape(getFilter());
  if (failed(verifyWindow(*this, getWindow(), std::ssize(input) - 2)))
    return failure();
  if (filter.size() != input.size() + 1 ||
      filter.front() * filter.drop_back().back() != input.back())
    return emitOpError("cannot apply a filter of shape ")
           << toString(filter) << " to an input of shape " << toString(input);
  return verifyResult(*this, getOperands(),
                      getConvShape(getInput(), getFilter(), getWindow()));
}

void PoolOp::build(OpBuilder &builder, OperationState &state, Combiner combiner,
                   Value input, ArrayRef<int64_t> sizes, const Window &window) {
  build(builder, state,
        withShape(input, getWindowedShape(input, Shape(sizes), window)),
        combiner, input, sizes, window.strides, window.dilations, window.low,
        window.high);
}

LogicalResult PoolOp::verify() {
  int64_t count = getRank(getInput()) - 2;
  if (failed(verifyWindow(*this, getWindow(), count)))
    return failure();
  if (std::ssize(getSizes()) != count || *llvm::min_element(getSizes()) < 1)
    return emitOpError("needs a positive size for each of ")
           << count << " spatial axes";
  return verifyResult(
      *this, getInput(),
      getWindowedShape(getInput(), Shape(getSizes()), getWindow()));
}

//===----------------------------------------------------------------------===//
// Composites, checks and regions
//===----------------------------------------------------------------------===//

LogicalResult SoftmaxOp::verify() {
  return verifyAxes(*this, getAxes(), getType().getRank());
}

LogicalResult LogSoftmaxOp::verify() {
  return verifyAxes(*this, getAxes(), getType().getRank());
}

LogicalResult LayerNormOp::verify() {
  return verifyAxes(*this, getAxes(), getType().getRank());
}

LogicalResult BatchNormOp::verify() {
  if (failed(verifyAxes(*this, getAxis(), getType().getRank())) ||
      failed(verifySameElementType(*this, getScale())))
    return failure();
  return verifyShape(*this, "scale", getScale(), getType().getDim(getAxis()));
}

LogicalResult AttentionOp::verify() {
  ArrayRef<Dim> query = getShape(getQuery()), value = getShape(getValue());
  if (query.size() < 2 || value.size() < 2)
    return emitOpError("needs operands of rank 2 or more");
  auto batched = [&](Dim rows, Dim columns) {
    Shape shape(query.drop_back(2));
    shape.append({rows, columns});
    return shape;
  };
  Dim m = query.drop_back().back(), n = value.drop_back().back();
  if (failed(verifyShape(*this, "key", getKey(), batched(n, query.back()))) ||
      failed(verifyShape(*this, "value", getValue(), batched(n, value.back()))))
    return failure();
  if (getBias() && failed(verifyShape(*this, "bias", getBias(), batched(m, n))))
    return failure();
  // Beside narrow operands a bias may be f32, in which the scores are.
  bool hasWideBias = getBias() && getDType(getBias()) == DType::F32 &&
                     isNarrowFloat(getDType(getQuery()));
  return verifyResult(*this, getOperands().drop_back(hasWideBias),
                      batched(m, value.back()));
}

LogicalResult CheckOp::verify() {
  for (Value operand : getOperands())
    if (failed(verifyShape(*this, "operand", operand, {})))
      return failure();
  return success();
}

LogicalResult FusionOp::verify() {
  if (getBody()->getArgumentTypes() != getInputs().getTypes())
    return emitOpError("needs a body argument for each input, of its type");
  if (getBody()->back().getOperandTypes() != (*this)->getResultTypes())
    return emitOpError("must yield one value, of its result's type");
  return success();
}
