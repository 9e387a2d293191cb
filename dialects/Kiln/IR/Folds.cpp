//===- Folds.cpp - Folders ------------------------------------------------===//
//
// A folder makes no op, and keeps every bit of the result: NaN, infinity and
// the sign of zero too. Ops on constants are left to kiln-fold-constants.
//
//===----------------------------------------------------------------------===//

#include "Kiln/IR/Constants.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace kiln;
using mlir::OpFoldResult;

/// Whether `value` is a splat with just the bits of `number`.
static bool isSplatOf(Value value, const Tensor &number) {
  std::optional<Tensor> scalar = getSplatValue(value);
  return scalar && scalar->getBytes() == number.getBytes();
}

static bool isSplatOf(Value value, double number) {
  return isSplatOf(value, Tensor::scalar(getDType(value), number));
}

static bool isAllOnes(Value value) {
  Tensor ones(getDType(value), {});
  ones.setFromInteger(0, -1);
  return isSplatOf(value, ones);
}

/// The operand of a binary op that `test` accepts, and the other, or nulls.
static std::pair<Value, Value> findOperand(Operation *op,
                                           function_ref<bool(Value)> test) {
  for (int i : {1, 0})
    if (test(op->getOperand(i)))
      return {op->getOperand(i), op->getOperand(1 - i)};
  return {};
}

static std::pair<Value, Value> findSplat(Operation *op, double number) {
  return findOperand(op, [&](Value value) { return isSplatOf(value, number); });
}

/// The attribute of a splat, which suits a constant of any shape, or null.
static mlir::Attribute getSplatAttr(Value value) {
  if (!getSplatValue(value))
    return {};
  return value.getDefiningOp<ConstantOp>().getValue();
}

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

OpFoldResult NegOp::fold(FoldAdaptor) {
  auto inner = getInput().getDefiningOp<NegOp>();
  return inner ? inner.getInput() : OpFoldResult();
}

OpFoldResult NotOp::fold(FoldAdaptor) {
  auto inner = getInput().getDefiningOp<NotOp>();
  return inner ? inner.getInput() : OpFoldResult();
}

// For floats only -0 is neutral, since -0 + 0 is 0.
OpFoldResult AddOp::fold(FoldAdaptor) { return findSplat(*this, -0.0).second; }

OpFoldResult SubOp::fold(FoldAdaptor) {
  DType type = getType().getDType();
  if (isInteger(type) && getLhs() == getRhs())
    return toAttribute(getContext(), Tensor::scalar(type, 0));
  return isSplatOf(getRhs(), 0.0) ? getLhs() : OpFoldResult();
}

OpFoldResult MulOp::fold(FoldAdaptor) {
  if (Value zero = findSplat(*this, 0).first;
      zero && isInteger(getType().getDType()))
    return zero;
  return findSplat(*this, 1).second;
}

OpFoldResult DivOp::fold(FoldAdaptor) {
  return isSplatOf(getRhs(), 1.0) ? getLhs() : OpFoldResult();
}

OpFoldResult AndOp::fold(FoldAdaptor) {
  if (getLhs() == getRhs())
    return getLhs();
  Value zero = findSplat(*this, 0).first;
  return zero ? zero : findOperand(*this, isAllOnes).second;
}

OpFoldResult OrOp::fold(FoldAdaptor) {
  if (getLhs() == getRhs())
    return getLhs();
  Value ones = findOperand(*this, isAllOnes).first;
  return ones ? ones : findSplat(*this, 0).second;
}

OpFoldResult SelectOp::fold(FoldAdaptor) {
  if (getOnTrue() == getOnFalse() || isSplatOf(getCondition(), 1.0))
    return getOnTrue();
  return isSplatOf(getCondition(), 0.0) ? getOnFalse() : OpFoldResult();
}

/// Whether `to` holds every value of `from`.
static bool holdsAll(DType to, DType from) {
  if (from == to || from == DType::Bool)
    return true;
  if (getByteSize(to) <= getByteSize(from))
    return false;
  if (isFloat(to))
    return true; // bf16, the least precise, holds the 8-bit integers.
  return isInteger(from) && (isSignedInteger(to) || isUnsignedInteger(from));
}

OpFoldResult ConvertOp::fold(FoldAdaptor) {
  if (getInput().getType() == getType())
    return getInput();
  auto inner = getInput().getDefiningOp<ConvertOp>();
  if (!inner)
    return {};
  DType from = getDType(inner.getInput()), via = getDType(getInput());
  DType to = getType().getDType();
  if (!holdsAll(via, from))
    return {};
  if (from == to)
    return inner.getInput();
  // A float saturates where an integer would wrap.
  if (isFloat(via) && isInteger(from) && isInteger(to) && !holdsAll(to, from))
    return {};
  // Code generation converts narrow floats only to and from f32.
  if (via == DType::F32 && (isNarrowFloat(from) || isNarrowFloat(to)))
    return {};
  getInputMutable().assign(inner.getInput());
  return getResult();
}

//===----------------------------------------------------------------------===//
// Making and moving elements
//===----------------------------------------------------------------------===//

OpFoldResult SizeOp::fold(FoldAdaptor) {
  std::optional<int64_t> size = getValue().asConstant();
  if (!size)
    return {};
  return toAttribute(getContext(),
                     Tensor::fromValues<int64_t>(DType::I64, {}, *size));
}

OpFoldResult BroadcastOp::fold(FoldAdaptor) {
  if (getAxes().empty())
    return getInput();
  auto inner = getInput().getDefiningOp<BroadcastOp>();
  if (!inner)
    return getSplatAttr(getInput());
  SmallVector<int64_t> axes;
  int64_t innerAxis = 0;
  for (int64_t axis : llvm::seq(getType().getRank()))
    if (llvm::is_contained(getAxes(), axis) ||
        llvm::is_contained(inner.getAxes(), innerAxis++))
      axes.push_back(axis);
  setAxes(axes);
  getInputMutable().assign(inner.getInput());
  return getResult();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) {
  if (getInput().getType() == getType())
    return getInput();
  auto inner = getInput().getDefiningOp<ReshapeOp>();
  if (!inner)
    return getSplatAttr(getInput());
  // Two sizes that a `require` reconciles must not meet as unequal constants.
  Dim before = inner.getInput().getType().getNumElements();
  Dim after = getType().getNumElements();
  if (before.isConstant() && after.isConstant() && before != after)
    return {};
  getInputMutable().assign(inner.getInput());
  return getResult();
}

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  if (llvm::is_sorted(getPermutation()))
    return getInput();
  auto inner = getInput().getDefiningOp<TransposeOp>();
  if (!inner)
    return getSplatAttr(getInput());
  setPermutation(
      mlir::applyPermutation(inner.getPermutation(), getPermutation()));
  getInputMutable().assign(inner.getInput());
  return getResult();
}

static bool areZeros(ArrayRef<Dim> dims) {
  return llvm::all_of(dims, [](Dim dim) { return dim == 0; });
}

OpFoldResult SliceOp::fold(FoldAdaptor) {
  // A slice that starts at 0, is as long as the axis and is in range, is it.
  if (getInput().getType() == getType() && areZeros(getStarts()))
    return getInput();
  auto inner = getInput().getDefiningOp<SliceOp>();
  if (!inner)
    return getSplatAttr(getInput());
  Shape starts(inner.getStarts());
  SmallVector<int64_t> steps(inner.getSteps());
  for (auto [start, step, outerStart, outerStep] :
       llvm::zip(starts, steps, getStarts(), getSteps())) {
    start = start + outerStart * step;
    if (llvm::MulOverflow(step, outerStep, step))
      return {};
  }
  setStartsAttr(DimsAttr::get(getContext(), starts));
  setSteps(steps);
  getInputMutable().assign(inner.getInput());
  return getResult();
}

/// The attribute of the splat that all of `values` are, or null.
static mlir::Attribute getCommonSplatAttr(ValueRange values) {
  mlir::Attribute splat = getSplatAttr(values.front());
  auto isSame = [&](Value value) { return getSplatAttr(value) == splat; };
  return splat && llvm::all_of(values, isSame) ? splat : mlir::Attribute();
}

OpFoldResult PadOp::fold(FoldAdaptor) {
  if (areZeros(getLow()) && areZeros(getHigh()))
    return getInput();
  return getCommonSplatAttr(getOperands());
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  if (getInputs().size() == 1)
    return getInputs().front();
  return getCommonSplatAttr(getInputs());
}

OpFoldResult ReduceOp::fold(FoldAdaptor) {
  return getAxes().empty() ? getInput() : OpFoldResult();
}
