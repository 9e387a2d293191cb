//===- Finish.cpp - Completes an entry ------------------------------------===//

#include "Kiln/IR/DeadOps.h"
#include "Kiln/IR/Signature.h"
#include "KnownValues.h"
#include "kiln/Builder/Builder.h"
#include "kiln/Builder/Ops.h"

using namespace kiln;
using namespace kiln::build;

/// The ops in `entry` at any depth, each before those that it holds.
static SmallVector<Operation *> listOps(mlir::func::FuncOp entry) {
  SmallVector<Operation *> ops;
  entry.getBody().walk<mlir::WalkOrder::PreOrder>(
      [&](Operation *op) { ops.push_back(op); });
  return ops;
}

/// Where data flow uses the result of shape arithmetic, computes it directly
/// from the open dimensions.
void Builder::materializeSizes() {
  SmallVector<std::pair<Value, Shape>, 0> formulas;
  for (Operation *op : listOps(entry)) {
    if (op->getNumResults() != 1 || isa<SizeOp>(op))
      continue;
    Expr result(*this, op->getResult(0));
    if (!isInteger(result.getDType()) || !known->isFromSizes(result) ||
        !known->getElements(result))
      continue;
    if (std::optional<Shape> dims = tryGetDims(result))
      formulas.emplace_back(result, *dims);
  }
  for (auto &[value, dims] : formulas) {
    ops.setInsertionPoint(value.getDefiningOp());
    location = value.getLoc();
    Expr direct = view(sizes(dims), getShape(value));
    value.replaceAllUsesWith(convert(direct, getDType(value)));
  }
}

/// Reshapes `value`, for all its users, to `shape`.
static void reshapeUses(Value value, ArrayRef<Dim> shape, OpBuilder &ops) {
  if (getShape(value) == shape)
    return;
  ops.setInsertionPointAfterValue(value);
  auto reshape = ReshapeOp::create(ops, value.getLoc(), value, shape);
  value.replaceAllUsesExcept(reshape, reshape);
}

/// A division may simplify to another formula than the one that a window op
/// derives from its simplified operands. The op has to keep the latter.
static void rederiveWindowShape(Operation *op, const Window &window,
                                ArrayRef<Dim> taps, OpBuilder &ops) {
  Value result = op->getResult(0);
  TensorType simplified = getTensorType(result);
  Shape shape(simplified.getShape());
  for (int64_t axis : llvm::seq(std::ssize(taps)))
    shape[axis + 1] = window.getOutputSize(
        axis, getShape(op->getOperand(0))[axis + 1], taps[axis]);
  checkShape(shape);
  result.setType(simplified.withShape(shape));
  reshapeUses(result, simplified.getShape(), ops);
}

void Builder::simplifyTypes() {
  // Checks that contradict one another can make a size negative, or huge.
  auto simplifySizes = [&](Value value) {
    Shape shape = facts.simplify(getShape(value));
    checkShape(shape);
    return shape;
  };
  SmallVector<Operation *> body = listOps(entry);
  // Arguments keep the symbols that the caller passes.
  for (Value argument : entry.getArguments())
    reshapeUses(argument, simplifySizes(argument), ops);

  for (Operation *op : body) {
    // A `require` must not assume what it establishes.
    if (isa<RequireOp>(op))
      continue;
    for (mlir::NamedAttribute attr : op->getAttrDictionary()) {
      if (auto dim = dyn_cast<DimAttr>(attr.getValue()))
        op->setAttr(attr.getName(),
                    ops.getAttr<DimAttr>(facts.simplify(dim.getValue())));
      if (auto dims = dyn_cast<DimsAttr>(attr.getValue()))
        op->setAttr(attr.getName(),
                    ops.getAttr<DimsAttr>(facts.simplify(dims.getValue())));
    }
    SmallVector<Value> values(op->getResults());
    for (mlir::Region &region : op->getRegions())
      llvm::append_range(values, region.getArguments());
    for (Value value : values)
      value.setType(getTensorType(value).withShape(simplifySizes(value)));

    if (auto conv = dyn_cast<ConvOp>(op))
      rederiveWindowShape(op, conv.getWindow(),
                          getShape(conv.getFilter()).drop_front().drop_back(2),
                          ops);
    else if (auto pool = dyn_cast<PoolOp>(op))
      rederiveWindowShape(op, pool.getWindow(), Shape(pool.getSizes()), ops);
    else if (auto reshape = dyn_cast<ReshapeOp>(op);
             reshape && reshape.getInput().getType() == reshape.getType())
      reshape.replaceAllUsesWith(reshape.getInput());
  }
}

mlir::func::FuncOp Builder::finish() {
  auto terminator =
      mlir::func::ReturnOp::create(ops, ops.getUnknownLoc(), outputs);
  // The facts that the sizes were first simplified by are gone.
  if (!isReopened) {
    if (globalFacts) {
      facts = *globalFacts;
      known->forgetFrom(0);
    }
    materializeSizes();
    known.reset();
    eraseDeadOps(entry);
    simplifyTypes();
  }
  eraseDeadOps(entry);

  entry.setFunctionType(ops.getFunctionType(entry.front().getArgumentTypes(),
                                            terminator.getOperandTypes()));
  for (auto [i, name] : llvm::enumerate(inputNames))
    entry.setArgAttr(i, kNameAttr, ops.getStringAttr(name));
  for (auto [i, name] : llvm::enumerate(outputNames))
    entry.setResultAttr(i, kNameAttr, ops.getStringAttr(name));
  return entry;
}
