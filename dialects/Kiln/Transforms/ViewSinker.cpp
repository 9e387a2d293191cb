//===- ViewSinker.cpp - Moving views down the graph -----------------------===//

#include "Kiln/Transforms/ViewSinker.h"

#include "Kiln/IR/Constants.h"
#include "Kiln/Transforms/Rewriting.h"

using namespace kiln;

static double estimateElements(Value value) {
  constexpr int64_t kTypicalSize = 256;
  double count = 1;
  for (Dim size : getShape(value))
    count *= double(std::max<int64_t>(
        size.evaluate([](StringRef) { return kTypicalSize; }), 1));
  return count;
}

double ViewSinker::getCost(Operation *view) const {
  return hasCost(view) ? estimateElements(view->getResult(0)) : 0;
}

void ViewSinker::chargeFor(Value value) {
  operandCost += estimateElements(value);
}

Operation *ViewSinker::findView(Value value) const {
  Operation *view = candidates.lookup(value).view;
  // A view that sank into a loop would be done on every trip.
  return view && view->getBlock() == builder.getBlock() && hasCost(view)
             ? view
             : nullptr;
}

Value ViewSinker::takeSource(Value operand, Operation *view) {
  if (Operation *own = findView(operand); own && areAlike(own, view)) {
    taken.push_back(operand);
    return own->getOperand(0);
  }
  if (!constants.contains(operand) && !getSplatValue(operand) &&
      !isFreeToInvert(view, operand)) {
    chargeFor(operand);
    // This op will be refused. An inverse left behind would look free to reuse.
    if (reach != Reach::Anywhere)
      return operand;
  }
  return invert(view, operand);
}

Value ViewSinker::cloneOnSources(Operation *op, Operation *view,
                                 ArrayRef<Dim> shape) {
  SmallVector<Value> operands;
  for (Value operand : op->getOperands())
    operands.push_back(takeSource(operand, view));
  return cloneWith(builder, op, operands, shape);
}

void ViewSinker::visit(Operation *op) {
  Value result = op->getResult(0);
  auto isConstant = [&](Value value) { return constants.contains(value); };
  if (!isa<BroadcastOp, IotaOp, SizeOp>(op) && asConstants(getShape(result)) &&
      llvm::all_of(op->getOperands(), isConstant)) {
    constants.insert(result);
    return;
  }

  builder.setInsertionPoint(op);
  // A broadcast suits any layout, so it leads only if no other operand can.
  Operation *lead = nullptr;
  for (Value operand : llvm::reverse(op->getOperands()))
    if (Operation *view = findView(operand))
      if (!lead || !operand.getDefiningOp<BroadcastOp>())
        lead = view;

  Candidate candidate = {.outsideUses = result.getNumUses(),
                         .oldCost = isSinkable(op) ? getCost(op) : 0};
  taken.clear();
  operandCost = 0;
  if (lead)
    candidate.view = sink(op, lead);
  auto isShared = [&](Value operand) {
    return llvm::count(taken, operand) != candidates[operand].outsideUses ||
           !llvm::all_equal(operand.getUsers());
  };
  if ((operandCost > 0 && reach != Reach::Anywhere) ||
      (reach == Reach::SingleUse && llvm::any_of(taken, isShared)))
    candidate.view = nullptr;

  if (candidate.view) {
    candidate.operandCost = operandCost;
    for (Value operand : taken) {
      --candidates[operand].outsideUses;
      regions.unionSets(operand, result);
    }
  } else if (isSinkable(op)) {
    Value source = op->getOperand(0);
    candidate.view = op;
    candidate.blocksFusion = source.getDefiningOp() && source.hasOneUse();
  } else {
    return;
  }
  regions.insert(result);
  candidates[result] = candidate;
}

bool ViewSinker::commit() {
  struct Balance {
    double gain = 0;
    bool helpsFusion = false;
  };
  DenseMap<Value, Balance> balances;
  for (auto &[value, candidate] : candidates) {
    Balance &balance = balances[regions.getLeaderValue(value)];
    balance.gain += candidate.oldCost - candidate.operandCost;
    if (candidate.outsideUses > 0)
      balance.gain -= getCost(candidate.view);
    balance.helpsFusion |=
        candidate.blocksFusion && reach >= Reach::Elementwise;
  }
  bool changed = false;
  for (auto &[value, candidate] : candidates) {
    Balance balance = balances[regions.getLeaderValue(value)];
    if (candidate.view == value.getDefiningOp() || balance.gain < 0 ||
        (balance.gain == 0 && !balance.helpsFusion))
      continue;
    value.replaceAllUsesWith(candidate.view->getResult(0));
    changed = true;
  }
  return changed;
}

bool ViewSinker::run() {
  forEachComputation(function.getBody(), [&](Operation *op) { visit(op); });
  bool changed = commit();
  eraseDeadOps(function);
  return changed;
}
