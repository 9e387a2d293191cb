//===- ReductionOps.cpp - Ops that combine elements -----------------------===//

#include "Kiln/IR/Shapes.h"

using namespace kiln;
using namespace kiln::shapes;
using mlir::OperationState;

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

/// Verifies that the span of a window cannot wrap.
static LogicalResult verifySpans(Operation *op, const Window &window,
                                 ArrayRef<Dim> taps) {
  for (auto [count, dilation] : llvm::zip(taps, window.dilations))
    if (failed(verifyReach(op, count - 1, dilation)))
      return failure();
  return success();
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
  if (failed(verifySpans(*this, getWindow(), filter.drop_front())))
    return failure();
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
  if (failed(verifySpans(*this, getWindow(), Shape(getSizes()))))
    return failure();
  return verifyResult(
      *this, getInput(),
      getWindowedShape(getInput(), Shape(getSizes()), getWindow()));
}

//===----------------------------------------------------------------------===//
// Composites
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
