//===- Sweep.cpp - The backward sweep -------------------------------------===//

#include "Kiln/Autodiff/Sweep.h"

#include "Kiln/Autodiff/Activity.h"
#include "Kiln/Autodiff/Rules.h"
#include "Kiln/IR/Backward.h"

#include <algorithm>

using namespace kiln;
using namespace kiln::autodiff;

static constexpr llvm::StringLiteral kPinAttr = "kiln.pin";

Value autodiff::pin(OpBuilder &builder, Value value) {
  auto op = OpaqueOp::create(builder, value.getLoc(), value);
  op->setDiscardableAttr(kPinAttr,
                         mlir::DistinctAttr::create(builder.getUnitAttr()));
  return op;
}

bool autodiff::isPin(Operation *op) {
  return op && isa<OpaqueOp>(op) && op->hasAttr(kPinAttr);
}

Value autodiff::orZeros(Emitter &emitter, Value gradient, Value like) {
  return gradient ? gradient : Term(emitter, like).filledWith(0).getValue();
}

void autodiff::eraseUnusedOps(mlir::Block::iterator begin,
                              mlir::Block::iterator end) {
  SmallVector<Operation *> ops(
      llvm::make_pointer_range(llvm::make_range(begin, end)));
  for (Operation *op : llvm::reverse(ops))
    if (mlir::isOpTriviallyDead(op))
      op->erase();
}

Sweep::Sweep(const OpBuilder &builder, mlir::Region &scope, ValueRange outputs,
             ValueRange inputs)
    : emitter(scope.getLoc(), builder), outputs(outputs), inputs(inputs),
      active(findActiveValues(outputs, inputs, scope, *builder.getBlock())) {
  mlir::Block *block = builder.getBlock();
  mlir::Block::iterator end = builder.getInsertionPoint();
  while (true) {
    for (Operation &op : llvm::reverse(llvm::make_range(block->begin(), end)))
      if (llvm::any_of(op.getResults(),
                       [&](Value result) { return isActive(result); }))
        ops.push_back(&op);
    if (block->getParent() == &scope)
      break;
    end = block->getParentOp()->getIterator();
    block = block->getParentOp()->getBlock();
  }
  std::ranges::reverse(ops);
}

void Sweep::accumulate(Value value, Value gradient) {
  if (!gradient || !isActive(value))
    return;
  Term addend = convert(term(gradient), getDType(value));
  assert(addend.getShape() == getShape(value) && "a rule gave a wrong shape");
  Value &total = gradients[value].total;
  total = total ? term(total) + addend : addend;
}

void Sweep::accumulatePart(Value value, int64_t axis, int64_t start,
                           Value part) {
  if (!isActive(value))
    return;
  Gradient &gradient = gradients[value];
  auto endOf = [&](int64_t first, Value piece) {
    return first + getShape(piece)[axis].getConstantTerm();
  };
  auto next = gradient.parts.lower_bound(start);
  if (gradient.axis != axis ||
      (next != gradient.parts.end() && next->first < endOf(start, part)) ||
      (next != gradient.parts.begin() &&
       std::apply(endOf, *std::prev(next)) > start))
    getGradient(value);
  gradient.axis = axis;
  gradient.parts[start] = part;
}

Value Sweep::getGradient(Value value) {
  auto entry = gradients.find(value);
  if (entry == gradients.end())
    return {};
  Gradient &gradient = entry->second;
  if (gradient.parts.empty())
    return gradient.total;

  int64_t axis = gradient.axis;
  SmallVector<Value> pieces;
  Shape gap(getShape(value));
  Dim covered = 0;
  auto fillUpTo = [&](Dim position) {
    gap[axis] = position - covered;
    if (gap[axis] != 0)
      pieces.push_back(term(value).filledWith(0, gap));
  };
  for (auto [start, part] : std::exchange(gradient.parts, {})) {
    fillUpTo(start);
    pieces.push_back(part);
    covered = start + getShape(part)[axis];
  }
  fillUpTo(getShape(value)[axis]);
  accumulate(value, ConcatOp::create(emitter, pieces, axis));
  return gradient.total;
}

LogicalResult Sweep::applyRule(Operation *op) {
  emitter.setLoc(markBackward(op->getLoc()));
  SmallVector<Value> seeds;
  for (Value result : op->getResults())
    seeds.push_back(getGradient(result));
  // An input is active even if nothing before it is.
  if (llvm::count(seeds, Value()) == std::ssize(seeds) ||
      (op->getNumRegions() == 0 &&
       llvm::none_of(op->getOperands(),
                     [&](Value operand) { return isActive(operand); })))
    return success();
  if (const Rules::Rule *rule = getRules().find(op->getName()))
    return (*rule)(op, seeds, *this);
  return op->emitError("a gradient must pass through ")
         << op->getName()
         << ", which has none; leave out what comes before it, "
         << "or put a kiln.stop_gradient or kiln.custom_gradient after it";
}

/// The views and conversions whose results `op` and its regions use.
static SmallVector<Operation *> getProducers(Operation *op) {
  SmallVector<Operation *> producers;
  op->walk([&](Operation *user) {
    for (Value operand : user->getOperands())
      if (Operation *producer = operand.getDefiningOp();
          isView(producer) ||
          llvm::isa_and_present<ConvertOp, OpaqueOp>(producer))
        producers.push_back(producer);
  });
  return producers;
}

FailureOr<SmallVector<Value>> Sweep::run(ValueRange seeds) {
  for (auto [output, seed] : llvm::zip(outputs, seeds)) {
    emitter.setLoc(markBackward(output.getLoc()));
    accumulate(output, seed);
  }

  // The views of a weight may stand far above its use. Taking each as soon as
  // its users are done completes the weight's gradient early.
  DenseMap<Operation *, int64_t> usesLeft;
  for (Operation *op : ops)
    usesLeft[op] = 0;
  for (Operation *op : ops)
    for (Operation *producer : getProducers(op))
      if (auto entry = usesLeft.find(producer); entry != usesLeft.end())
        ++entry->second;
  SmallVector<Operation *> pending(ops);
  while (!pending.empty()) {
    Operation *op = pending.pop_back_val();
    if (!usesLeft.erase(op))
      continue;
    for (Operation *producer : getProducers(op))
      if (auto entry = usesLeft.find(producer);
          entry != usesLeft.end() && --entry->second == 0)
        pending.push_back(producer);
    if (failed(applyRule(op)))
      return failure();
  }
  return SmallVector<Value>(
      llvm::map_range(inputs, [&](Value input) { return getGradient(input); }));
}
