//===- Regions.cpp - Editing branches and loops ---------------------------===//

#include "Kiln/Transforms/Regions.h"

#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Symbols.h"

using namespace kiln;

mlir::MutableOperandRange kiln::getInits(Operation *loop) {
  if (auto scan = dyn_cast<ScanOp>(loop))
    return scan.getInitsMutable();
  return cast<WhileOp>(loop).getInitsMutable();
}

mlir::MutableOperandRange kiln::getYielded(mlir::Region &region) {
  Operation *yield = region.front().getTerminator();
  unsigned first = isa<WhileOp>(region.getParentOp()) ? 1 : 0;
  return {yield, first, yield->getNumOperands() - first};
}

/// Moves the contents of `op` to a new op with other results.
static Operation *recreate(Operation *op, mlir::TypeRange types) {
  mlir::OperationState state(op->getLoc(), op->getName(), op->getOperands(),
                             types, op->getAttrs());
  for (mlir::Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  return OpBuilder(op).create(state);
}

Operation *kiln::insertResults(Operation *op, unsigned position,
                               mlir::TypeRange types) {
  SmallVector<mlir::Type> all(op->getResultTypes());
  all.insert(all.begin() + position, types.begin(), types.end());
  Operation *copy = recreate(op, all);
  for (auto [i, result] : llvm::enumerate(op->getResults()))
    result.replaceAllUsesWith(
        copy->getResult(i < position ? i : i + types.size()));
  op->erase();
  return copy;
}

static void eraseStaleBinds(Operation *op) {
  Shape sizes;
  for (ValueRange values : {ValueRange(op->getResults()),
                            ValueRange(op->getRegion(0).getArguments())})
    for (Value value : values)
      llvm::append_range(sizes, getShape(value));
  SmallVector<StringRef> names = getDefinedSymbols(op);
  llvm::erase_if(names, [&](StringRef name) {
    return !llvm::is_contained(sizes, Dim::symbol(name));
  });
  op->setAttr("binds", mlir::Builder(op).getStrArrayAttr(names));
}

Operation *kiln::eraseResults(Operation *op, const llvm::BitVector &dropped) {
  SmallVector<Value> kept;
  for (mlir::OpResult result : op->getResults())
    if (!dropped[result.getResultNumber()])
      kept.push_back(result);
  Operation *copy = recreate(op, ValueRange(kept).getTypes());
  for (auto [result, replacement] : llvm::zip(kept, copy->getResults()))
    result.replaceAllUsesWith(replacement);
  op->erase();
  eraseStaleBinds(copy);
  return copy;
}

void kiln::keepOnlyFailure(RequireOp failing) {
  Operation *parent = failing->getParentOp();
  mlir::Block *block = failing->getBlock();
  failing->remove();
  block->clear();
  block->push_back(failing);

  auto builder = OpBuilder::atBlockEnd(block);
  SmallVector<StringRef> defined = getDefinedSymbols(parent);
  SmallVector<Value> values;
  auto addZeros = [&](DType type, Shape shape) {
    for (Dim &size : shape)
      if (size.asSymbol() && llvm::is_contained(defined, *size.asSymbol()))
        size = 0;
    values.push_back(
        createSplat(builder, failing.getLoc(), shape, Tensor::scalar(type, 0)));
  };
  if (isa<WhileOp>(parent))
    addZeros(DType::Bool, {});
  for (auto [i, result] : llvm::enumerate(parent->getResults())) {
    bool isStack = isLoop(parent) && i >= getInits(parent).size();
    addZeros(getDType(result), Shape(getShape(result).drop_front(isStack)));
  }
  YieldOp::create(builder, failing.getLoc(), values);
}
