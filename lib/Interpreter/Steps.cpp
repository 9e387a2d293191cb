//===- Steps.cpp - The work of interpreting -------------------------------===//

#include "kiln/Interpreter/Steps.h"

#include "Execution.h"
#include "Kiln/IR/Suppress.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace kiln;
using namespace kiln::interpreter;

/// An empty axis counts as 1, since the loops around it may still run.
static double countPoints(ArrayRef<int64_t> shape) {
  double count = 1;
  for (int64_t size : shape)
    count *= double(std::max<int64_t>(size, 1));
  return count;
}

/// The steps for each element of the result.
static double countStepsPerElement(Operation *op, const SymbolValues &symbols) {
  auto count = [&](ArrayRef<Dim> shape) {
    return countPoints(evaluateDims(shape, symbols));
  };
  auto getShapeOf = [&](int operand) {
    return getShape(op->getOperand(operand));
  };
  return llvm::TypeSwitch<Operation *, double>(op)
      .Case([&](DotOp) { return count(getShapeOf(0).back()); })
      .Case(
          [&](ConvOp) { return count(getShapeOf(1).drop_front().drop_back()); })
      .Case([](PoolOp pool) { return countPoints(pool.getSizes()); })
      .Case([&](AttentionOp) { return count(getShapeOf(1).take_back(2)); })
      .Case(
          [&](ArgSortOp) { return 1 + std::log2(count(getShapeOf(0).back())); })
      .Case([&](SuppressOp) { return count(getShapeOf(1).back()); })
      .Default(1.0);
}

double kiln::countSteps(Operation *op, const SymbolValues &symbols) {
  auto countElements = [&](Value value) {
    Sizes shape = evaluateDims(getShape(value), symbols);
    return llvm::is_contained(shape, 0) ? 0 : countPoints(shape);
  };
  double steps = 0;
  if (isPlainComputation(op) || isa<ScanOp>(op))
    for (Value result : op->getResults())
      steps += countElements(result) * countStepsPerElement(op, symbols);
  // A splat of open sizes is filled in where it is used.
  for (Value operand : op->getOperands())
    if (isa<ReduceOp, ScatterOp, ConvOp, PoolOp>(op) ||
        (operand.getDefiningOp<ConstantOp>() &&
         !asConstants(getShape(operand))))
      steps = std::max(steps, countElements(operand));
  return steps;
}

Error kiln::interpretMetered(mlir::func::FuncOp entry,
                             VariableValues &variables,
                             function_ref<Error(Operation *, double)> permit) {
  auto meter = [&](Operation *op, const SymbolValues &symbols) {
    return permit(op, countSteps(op, symbols));
  };
  Execution execution({}, variables, evaluate, meter);
  Expected<Tensors> outputs = execution.run(entry.front(), {});
  if (outputs)
    variables = execution.takeVariables();
  return outputs.takeError();
}
