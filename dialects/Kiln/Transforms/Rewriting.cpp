//===- Rewriting.cpp - Helpers that the passes share ----------------------===//

#include "Kiln/Transforms/Rewriting.h"

#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Retype.h"
#include "Kiln/Transforms/Regions.h"
#include "kiln/Interpreter/Interpreter.h"

#include "llvm/ADT/SetVector.h"

using namespace kiln;

std::optional<double> kiln::getSplatNumber(Value value) {
  std::optional<Tensor> scalar = getSplatValue(value);
  return scalar ? std::optional(scalar->getAsDouble(0)) : std::nullopt;
}

Axes kiln::getOtherAxes(ArrayRef<int64_t> axes, int64_t rank) {
  Axes others;
  for (int64_t axis : llvm::seq(rank))
    if (!llvm::is_contained(axes, axis))
      others.push_back(axis);
  return others;
}

Value kiln::cloneWith(OpBuilder &builder, Operation *op, ValueRange operands,
                      ArrayRef<Dim> shape) {
  return cloneAs(builder, op, operands,
                 getTensorType(op->getResult(0)).withShape(shape));
}

Axes kiln::getRepeatedAxes(Value value) {
  if (auto broadcast = value.getDefiningOp<BroadcastOp>())
    return Axes(broadcast.getAxes());
  return getSplatValue(value) ? getOtherAxes({}, getRank(value)) : Axes();
}

Axes kiln::getCommonRepeatedAxes(Operation *op) {
  Axes common = getRepeatedAxes(op->getOperand(0));
  for (Value operand : op->getOperands().drop_front()) {
    Axes axes = getRepeatedAxes(operand);
    llvm::erase_if(
        common, [&](int64_t axis) { return !llvm::is_contained(axes, axis); });
  }
  return common;
}

static Axes getNonUnitAxes(ArrayRef<Dim> shape) {
  Axes axes;
  for (int64_t axis : llvm::seq(std::ssize(shape)))
    if (shape[axis] != 1)
      axes.push_back(axis);
  return axes;
}

std::optional<SmallVector<AxisGroup>> kiln::groupAxes(ArrayRef<Dim> from,
                                                      ArrayRef<Dim> to) {
  if (product(from) != product(to) || product(from) == 0)
    return std::nullopt;
  Axes fromAxes = getNonUnitAxes(from), toAxes = getNonUnitAxes(to);
  ArrayRef<int64_t> fromLeft = fromAxes, toLeft = toAxes;
  SmallVector<AxisGroup> groups;
  while (!fromLeft.empty() || !toLeft.empty()) {
    AxisGroup &group = groups.emplace_back();
    Dim fromCount = 1, toCount = 1;
    do {
      // A side must grow unless the other divides it.
      bool growsTo = exactDiv(fromCount, toCount).has_value();
      ArrayRef<int64_t> &left = growsTo ? toLeft : fromLeft;
      if (left.empty())
        return std::nullopt;
      int64_t axis = left.consume_front();
      (growsTo ? group.to : group.from).push_back(axis);
      Dim &count = growsTo ? toCount : fromCount;
      count = count * (growsTo ? to : from)[axis];
    } while (fromCount != toCount);
  }
  return groups;
}

std::optional<Axes> kiln::getReshapedBroadcastAxes(BroadcastOp op,
                                                   ArrayRef<Dim> shape) {
  auto groups = groupAxes(op.getType().getShape(), shape);
  if (!groups)
    return std::nullopt;
  Axes kept;
  for (const AxisGroup &group : *groups) {
    auto isNew = [&](int64_t axis) {
      return llvm::is_contained(op.getAxes(), axis);
    };
    if (llvm::none_of(group.from, isNew))
      llvm::append_range(kept, group.to);
    else if (!llvm::all_of(group.from, isNew))
      return std::nullopt;
  }
  return getOtherAxes(kept, std::ssize(shape));
}

bool kiln::movesData(ArrayRef<Dim> shape, ArrayRef<int64_t> permutation) {
  Axes order(permutation);
  llvm::erase_if(order, [&](int64_t axis) { return shape[axis] == 1; });
  return !llvm::is_sorted(order);
}

void kiln::eraseWithProducers(Operation *root,
                              function_ref<void(Operation *)> onErase) {
  llvm::SmallSetVector<Operation *, 8> dead;
  dead.insert(root);
  while (!dead.empty()) {
    Operation *op = dead.pop_back_val();
    SmallVector<Value> operands(op->getOperands());
    if (onErase)
      onErase(op);
    op->erase();
    for (Value operand : operands)
      if (Operation *producer = operand.getDefiningOp();
          producer && mlir::isOpTriviallyDead(producer))
        dead.insert(producer);
  }
}

void kiln::forEachComputation(mlir::Region &region,
                              function_ref<void(Operation *)> visit) {
  for (Operation &op : llvm::make_early_inc_range(region.getOps())) {
    if (isControlFlow(&op))
      for (mlir::Region &nested : op.getRegions())
        forEachComputation(nested, visit);
    else if (isPlainComputation(&op))
      visit(&op);
  }
}

void kiln::rewriteEachOp(
    mlir::ModuleOp module,
    function_ref<Value(OpBuilder &, Operation *)> rewrite) {
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    forEachComputation(function.getBody(), [&](Operation *op) {
      if (op->use_empty())
        return;
      OpBuilder builder(op);
      if (Value replacement = rewrite(builder, op)) {
        op->getResult(0).replaceAllUsesWith(replacement);
        // Dead users would make a value look shared to later rewrites.
        eraseWithProducers(op);
      }
    });
    eraseDeadOps(function);
  }
}
