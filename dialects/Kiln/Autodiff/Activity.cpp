//===- Activity.cpp - Which values need a gradient ------------------------===//
//
// A search back from the outputs records the edges that it follows, and a
// search along those from the inputs finds the active values. A loop is just a
// cycle among the edges.
//
//===----------------------------------------------------------------------===//

#include "Kiln/Autodiff/Activity.h"

#include "Kiln/Autodiff/Rules.h"

using namespace kiln;
using namespace kiln::autodiff;

Loop::Loop(Operation *op)
    : body(&op->getRegion(0).front()), yielded(body->back().getOperands()) {
  if (auto scan = dyn_cast<ScanOp>(op)) {
    inits = scan.getInits();
    inputs = scan.getInputs();
  } else {
    inits = cast<WhileOp>(op).getInits();
    yielded = yielded.drop_front();
  }
}

/// The values whose changes pass directly to `result`.
static SmallVector<Value> getSources(mlir::OpResult result) {
  Operation *op = result.getOwner();
  size_t index = result.getResultNumber();
  if (auto branch = dyn_cast<IfOp>(op))
    return {branch.getBody(0)->back().getOperand(index),
            branch.getBody(1)->back().getOperand(index)};
  if (isa<WhileOp, ScanOp>(op)) {
    Loop loop(op);
    if (index < loop.inits.size())
      return {loop.inits[index], loop.yielded[index]};
    return {loop.yielded[index]};
  }
  if (auto custom = dyn_cast<CustomGradientOp>(op))
    return custom.getInputs();
  if (getRules().hasZeroDerivative(op->getName()))
    return {};
  return op->getOperands();
}

static SmallVector<Value> getSources(mlir::BlockArgument argument) {
  Loop loop(argument.getOwner()->getParentOp());
  size_t index = argument.getArgNumber();
  if (index < loop.inits.size())
    return {loop.inits[index], loop.yielded[index]};
  return {loop.inputs[index - loop.inits.size()]};
}

llvm::DenseSet<Value> autodiff::findActiveValues(ValueRange outputs,
                                                 ValueRange inputs,
                                                 mlir::Region &scope,
                                                 mlir::Block &here) {
  auto isLeaf = [&](Value value) {
    mlir::Region *region = value.getParentRegion();
    return !scope.isAncestor(region) || (isa<mlir::BlockArgument>(value) &&
                                         region->isAncestor(here.getParent()));
  };
  DenseMap<Value, SmallVector<Value, 2>> dependents;
  SmallVector<Value> pending;
  auto reach = [&](Value value) -> SmallVector<Value, 2> & {
    auto [entry, isNew] = dependents.try_emplace(value);
    if (isNew && !isLeaf(value))
      pending.push_back(value);
    return entry->second;
  };
  llvm::for_each(outputs, reach);
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    auto result = dyn_cast<mlir::OpResult>(value);
    for (Value source : result ? getSources(result)
                               : getSources(cast<mlir::BlockArgument>(value)))
      if (isFloat(getDType(source)))
        reach(source).push_back(value);
  }

  llvm::DenseSet<Value> active;
  llvm::append_range(pending, inputs);
  while (!pending.empty()) {
    auto entry = dependents.find(pending.pop_back_val());
    if (entry != dependents.end() && active.insert(entry->first).second)
      llvm::append_range(pending, entry->second);
  }
  return active;
}
