//===- Effort.cpp - What building an entry has cost -----------------------===//

#include "Effort.h"

#include "Kiln/IR/Suppress.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace kiln;
using namespace kiln::build;

/// An empty axis counts as 1, since the loops around it may still run.
static double countPoints(ArrayRef<Dim> shape) {
  double count = 1;
  for (Dim size : shape)
    count *= double(std::max<int64_t>(size.getConstantTerm(), 1));
  return count;
}

static double countElements(Value value) {
  ArrayRef<Dim> shape = getShape(value);
  return llvm::is_contained(shape, Dim(0)) ? 0 : countPoints(shape);
}

/// About how many steps the interpreter takes for each element of the result.
static double countStepsPerElement(Operation *op) {
  auto getShapeOf = [&](int operand) {
    return getShape(op->getOperand(operand));
  };
  return llvm::TypeSwitch<Operation *, double>(op)
      .Case([&](DotOp) { return countPoints(getShapeOf(0).back()); })
      .Case([&](ConvOp) {
        return countPoints(getShapeOf(1).drop_front().drop_back());
      })
      .Case([](PoolOp pool) { return countPoints(Shape(pool.getSizes())); })
      .Case(
          [&](AttentionOp) { return countPoints(getShapeOf(1).take_back(2)); })
      .Case([&](ArgSortOp) {
        return 1 + std::log2(countPoints(getShapeOf(0).back()));
      })
      .Case([&](SuppressOp) { return countPoints(getShapeOf(1).back()); })
      .Default(1.0);
}

const Limit *build::findPassedLimit(ArrayRef<Value> values, double stored) {
  double largest = 0, steps = 0;
  for (Value value : values) {
    Operation *op = value.getDefiningOp();
    double elements = countElements(value);
    double work = elements * countStepsPerElement(op);
    if (isa<ReduceOp, ScatterOp, ConvOp, PoolOp>(op))
      for (Value operand : op->getOperands())
        work = std::max(work, countElements(operand));
    largest = std::max(largest, elements);
    steps += work;
  }
  // A few passes over weights cost little more than reading the file has.
  constexpr double kFreePasses = 4;
  if (largest > std::max(double(limits::kFoldedElements.most), stored))
    return &limits::kFoldedElements;
  if (steps > double(limits::kFoldedSteps.most) + kFreePasses * stored)
    return &limits::kFoldedSteps;
  return nullptr;
}
