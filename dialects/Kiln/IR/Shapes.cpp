//===- Shapes.cpp - What ops' builders and verifiers share ----------------===//

#include "Kiln/IR/Shapes.h"

#include "kiln/Shape/Complexity.h"
#include "kiln/Support/Limits.h"

#include <cmath>

using namespace kiln;
using namespace kiln::shapes;

LogicalResult shapes::verifyShape(Operation *op, const Twine &what, Value value,
                                  ArrayRef<Dim> expected) {
  if (getShape(value) == expected)
    return success();
  return op->emitOpError() << what << " has shape " << toString(getShape(value))
                           << ", but " << toString(expected) << " is expected";
}

LogicalResult shapes::verifySameElementType(Operation *op, ValueRange values) {
  mlir::Type expected = getTensorType(op->getResult(0)).getElementType();
  for (Value value : values)
    if (getTensorType(value).getElementType() != expected)
      return op->emitOpError("has an operand of element type ")
             << getTensorType(value).getElementType() << " but a result of "
             << expected;
  return success();
}

LogicalResult shapes::verifyResult(Operation *op, ValueRange data,
                                   ArrayRef<Dim> expected) {
  if (failed(verifySameElementType(op, data)))
    return failure();
  return verifyShape(op, "result", op->getResult(0), expected);
}

LogicalResult shapes::verifyAxes(Operation *op, ArrayRef<int64_t> axes,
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

LogicalResult shapes::verifyReach(Operation *op, Dim count, int64_t step) {
  if (double(getMagnitude(count)) * std::fabs(double(step)) <=
      double(limits::kElements.most))
    return success();
  return op->emitOpError("reaches over ") << limits::kElements.describe();
}

LogicalResult shapes::verifyPadding(Operation *op, ArrayRef<Dim> amounts,
                                    int64_t count) {
  if (std::ssize(amounts) != count)
    return op->emitOpError("needs ")
           << count << " padding amounts, but has " << toString(amounts);
  for (Dim amount : amounts) {
    if (amount.getBounds().high < 0)
      return op->emitOpError("has negative padding ") << toString(amounts);
    if (failed(verifyReach(op, amount, 1)))
      return failure();
  }
  return success();
}

Shape shapes::dropAxes(ArrayRef<Dim> shape, ArrayRef<int64_t> axes) {
  Shape result;
  for (auto [axis, dim] : llvm::enumerate(shape))
    if (!llvm::is_contained(axes, int64_t(axis)))
      result.push_back(dim);
  return result;
}

TensorType shapes::withShape(Value like, ArrayRef<Dim> shape) {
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
