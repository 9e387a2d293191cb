//===- ViewSinker.cpp - Moving views down the graph -----------------------===//

#include "Kiln/Transforms/ViewSinker.h"

#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Estimates.h"
#include "Kiln/Transforms/Rewriting.h"

using namespace kiln;

static double estimateElements(Value value) {
  // Open sizes are mostly an image's sides, which outweigh its channels.
  constexpr int64_t kTypicalSide = 256;
  return std::max(estimateCount(getShape(value), kTypicalSide), 1.0);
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
    ++taken[operand];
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

/// Whether a view that has been taken is needed for anything else too.
bool ViewSinker::takesShared() const {
  return llvm::any_of(taken, [&](auto entry) {
    return entry.second != candidates.lookup(entry.first).outsideUses ||
           !llvm::all_equal(entry.first.getUsers());
  });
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
  if ((operandCost > 0 && reach != Reach::Anywhere) ||
      (reach == Reach::SingleUse && takesShared()))
    candidate.view = nullptr;

  unsigned position = candidates.size();
  regions.grow(position + 1);
  if (candidate.view) {
    candidate.operandCost = operandCost;
    for (auto [operand, count] : taken) {
      auto *source = candidates.find(operand);
      source->second.outsideUses -= count;
      regions.join(source - candidates.begin(), position);
    }
  } else if (isSinkable(op)) {
    Value source = op->getOperand(0);
    candidate.view = op;
    candidate.blocksFusion = source.getDefiningOp() && source.hasOneUse();
  } else {
    return;
  }
  candidates[result] = candidate;
}

bool ViewSinker::commit() {
  struct Balance {
    double gain = 0;
    bool helpsFusion = false;
  };
  regions.compress();
  SmallVector<Balance> balances(regions.getNumClasses());
  for (auto [position, candidate] : llvm::enumerate(candidates.values())) {
    Balance &balance = balances[regions[position]];
    balance.gain += candidate.oldCost - candidate.operandCost;
    if (candidate.outsideUses > 0)
      balance.gain -= getCost(candidate.view);
    balance.helpsFusion |=
        candidate.blocksFusion && reach >= Reach::Elementwise;
  }
  bool changed = false;
  for (auto [position, entry] : llvm::enumerate(candidates)) {
    auto &[value, candidate] = entry;
    Balance balance = balances[regions[position]];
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
