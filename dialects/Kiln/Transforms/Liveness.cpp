//===- Liveness.cpp - Erasing what no outcome needs -----------------------===//

#include "Kiln/Transforms/Liveness.h"

#include "Kiln/IR/Symbols.h"
#include "Kiln/Transforms/Regions.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringMap.h"

using namespace kiln;

namespace {
class Liveness {
public:
  explicit Liveness(mlir::func::FuncOp function);
  void sweep(mlir::Region &region);

  bool hasErased = false;

private:
  using Item = llvm::PointerUnion<Operation *, Value>;

  void findRoots(mlir::Region &region);
  void mark(Item item) {
    if (live.insert(item).second)
      pending.push_back(item);
  }
  void mark(Operation *op) { mark(Item(op)); }
  /// Only a branch or loop can lose some of its results and keep others.
  void mark(Value value) {
    Operation *op = value.getDefiningOp();
    mark(op && !isControlFlow(op) ? Item(op) : Item(value));
  }
  bool isLive(Value value) const { return live.contains(value); }
  void markSymbols(ArrayRef<StringRef> names);
  void visit(Operation *op);
  void visit(Value value);
  void trim(Operation *op);

  /// The `bind`, result or argument that defines each symbol.
  llvm::StringMap<Item> definers;
  llvm::DenseSet<Item> live;
  SmallVector<Item> pending;
};
} // namespace

Liveness::Liveness(mlir::func::FuncOp function) {
  findRoots(function.getBody());
  while (!pending.empty()) {
    Item item = pending.pop_back_val();
    if (auto *op = dyn_cast<Operation *>(item))
      visit(op);
    else
      visit(cast<Value>(item));
  }
}

void Liveness::findRoots(mlir::Region &region) {
  for (Operation &op : region.getOps()) {
    if (auto bind = dyn_cast<BindOp>(op)) {
      definers[bind.getSymbol()] = &op;
    } else if (isControlFlow(&op)) {
      SmallVector<Value> bearers(op.getResults());
      llvm::append_range(bearers, op.getRegion(0).getArguments());
      for (StringRef name : getDefinedSymbols(&op))
        for (Value value : bearers)
          if (llvm::is_contained(getShape(value), Dim::symbol(name)))
            definers[name] = value;
      for (mlir::Region &nested : op.getRegions())
        findRoots(nested);
    } else if (!isa<YieldOp>(op) && !mlir::wouldOpBeTriviallyDead(&op)) {
      mark(&op);
    }
  }
}

void Liveness::markSymbols(ArrayRef<StringRef> names) {
  for (StringRef name : names)
    if (auto it = definers.find(name); it != definers.end())
      mark(it->second);
}

void Liveness::visit(Operation *op) {
  if (isControlFlow(op->getParentOp()))
    mark(op->getParentOp());
  SmallVector<StringRef> names;
  if (auto scan = dyn_cast<ScanOp>(op)) {
    scan.getLength().collectSymbols(names);
  } else if (isControlFlow(op)) {
    mark(op->getOperand(0));
    if (auto loop = dyn_cast<WhileOp>(op))
      mark(loop.getBody()->getTerminator()->getOperand(0));
  } else {
    // Any other op with a region is kept whole.
    op->walk([&](Operation *part) {
      if (!definers.empty())
        collectSymbols(part, names);
      for (Value operand : part->getOperands())
        mark(operand);
    });
  }
  markSymbols(names);
}

void Liveness::visit(Value value) {
  SmallVector<StringRef> names;
  if (auto type = dyn_cast<TensorType>(value.getType()))
    for (Dim size : type.getShape())
      size.collectSymbols(names);
  markSymbols(names);

  auto argument = dyn_cast<mlir::BlockArgument>(value);
  Operation *op =
      argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  if (!argument || isControlFlow(op))
    mark(op);
  if (!isControlFlow(op))
    return;
  unsigned index = argument ? argument.getArgNumber()
                            : cast<mlir::OpResult>(value).getResultNumber();
  bool isCarried = isLoop(op) && index < getInits(op).size();
  if (isCarried) {
    mark(op->getResult(index));
    mark(op->getRegion(0).getArgument(index));
  }
  if (argument)
    mark(op->getOperand(index + (isa<WhileOp>(op) ? 1 : 0)));
  else
    for (mlir::Region &region : op->getRegions())
      mark(getYielded(region)[index].get());
}

/// Removes the dead results and arguments of a branch or loop.
void Liveness::trim(Operation *op) {
  llvm::BitVector dropped(op->getNumResults());
  for (unsigned i : llvm::reverse(llvm::seq(op->getNumResults()))) {
    if (isLive(op->getResult(i)))
      continue;
    hasErased = true;
    dropped.set(i);
    for (mlir::Region &region : op->getRegions())
      getYielded(region).erase(i);
  }
  for (mlir::Region &region : op->getRegions())
    sweep(region);
  mlir::Block &body = op->getRegion(0).front();
  for (unsigned i : llvm::reverse(llvm::seq(body.getNumArguments()))) {
    if (isLive(body.getArgument(i)))
      continue;
    hasErased = true;
    body.eraseArgument(i);
    if (unsigned carried = getInits(op).size(); i < carried)
      getInits(op).erase(i);
    else
      cast<ScanOp>(op).getInputsMutable().erase(i - carried);
  }
  if (dropped.any())
    eraseResults(op, dropped);
}

/// Goes backwards, so that an op's users are gone before it is.
void Liveness::sweep(mlir::Region &region) {
  auto ops = llvm::to_vector(llvm::make_pointer_range(region.getOps()));
  for (Operation *op : llvm::reverse(ops)) {
    if (!live.contains(op) && !isa<YieldOp>(op)) {
      hasErased = true;
      op->erase();
    } else if (isControlFlow(op)) {
      trim(op);
    }
  }
}

bool kiln::eraseUnneeded(mlir::func::FuncOp function) {
  Liveness liveness(function);
  liveness.sweep(function.getBody());
  return liveness.hasErased;
}
