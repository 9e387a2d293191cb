//===- Counters.cpp - Finds how many trips a loop makes -------------------===//

#include "Counters.h"

#include "kiln/Builder/Ops.h"

using namespace kiln;
using namespace kiln::tf;

/// How many ops deep a counter or a limit may lie.
static constexpr int kMaxDepth = 16;

/// A narrower type might wrap round.
static bool canCount(Value value) {
  return getRank(value) == 0 &&
         llvm::is_contained({DType::I32, DType::I64}, getDType(value));
}

void Counters::add(int slot, const Binding &value) {
  if (value.tensor && canCount(value.tensor))
    slots[value.tensor] = slot;
}

std::optional<Dim> Counters::findInvariant(Expr value) const {
  std::optional<Shape> known = value.getBuilder().tryGetDims(value);
  if (!known || boundary.isLocal(known->front()))
    return std::nullopt;
  return known->front();
}

std::optional<Linear> Counters::match(Expr value) const {
  Linear result = {0, 1, 0};
  for (int depth = 0; depth < kMaxDepth && canCount(value); ++depth) {
    if (auto it = slots.find(value); it != slots.end()) {
      result.slot = it->second;
      return result;
    }
    Operation *op = value.getValue().getDefiningOp();
    if (!llvm::isa_and_present<ConvertOp, NegOp, AddOp, SubOp>(op))
      break;
    value = {value.getBuilder(), op->getOperand(0)};
    if (isa<NegOp>(op))
      result.sign = -result.sign;
    if (!isa<AddOp, SubOp>(op))
      continue;
    Expr second(value.getBuilder(), op->getOperand(1));
    int64_t secondSign = isa<SubOp>(op) ? -result.sign : result.sign;
    if (std::optional<Dim> term = findInvariant(second)) {
      result.offset = result.offset + *term * secondSign;
    } else if ((term = findInvariant(value))) {
      result.offset = result.offset + *term * result.sign;
      result.sign = secondSign;
      value = second;
    } else {
      break;
    }
  }
  return std::nullopt;
}

int64_t Counters::findStep(int slot, const Binding &next) const {
  std::optional<Linear> found = next.tensor ? match(next.tensor) : std::nullopt;
  if (!found || found->slot != slot || found->sign != 1)
    return 0;
  int64_t step = found->offset.asConstant().value_or(0);
  return step < -kMaxSymbolValue || step > kMaxSymbolValue ? 0 : step;
}

/// Moves the arithmetic behind a scalar out of the loop, if it can.
bool Counters::hoist(Value value, int depth) const {
  if (!boundary.isLocal(value))
    return true;
  Operation *op = value.getDefiningOp();
  auto size = llvm::dyn_cast_if_present<SizeOp>(op);
  if (!op || depth == kMaxDepth || getRank(value) != 0 ||
      !(isElementwise(op) || isa<ConstantOp, ReshapeOp>(op) ||
        (size && !boundary.isLocal(size.getValue()))) ||
      !llvm::all_of(op->getOperands(),
                    [&](Value operand) { return hoist(operand, depth + 1); }))
    return false;
  op->moveBefore(boundary.getBlock()->getParentOp());
  return true;
}

/// Reads `low < high + excess`.
std::optional<Counters::Bound> Counters::findBound(Expr low, Expr high,
                                                   int64_t excess) const {
  std::optional<Linear> counter = match(low);
  bool isNegated = !counter;
  if (isNegated && (counter = match(high)))
    counter = {counter->slot, -counter->sign, -counter->offset};
  if (!counter)
    return std::nullopt;
  Expr limit = isNegated ? low : high;
  Form form = Form::describe(limit, boundary);
  if (!form.isKnown() && hoist(limit, 0))
    form = Form::describe(limit, boundary);
  if (!form.isKnown())
    return std::nullopt;
  return Bound{*counter, form, isNegated, excess};
}

SmallVector<Counters::Bound, 0> Counters::findBounds(Expr condition) const {
  Builder &builder = condition.getBuilder();
  SmallVector<Bound, 0> bounds;
  SmallVector<Value> pending = {condition};
  for (int visits = 0; !pending.empty(); ++visits) {
    Value term = pending.pop_back_val();
    Operation *op = term.getDefiningOp();
    if (findInvariant({builder, term}) == Dim(1))
      continue;
    if (llvm::isa_and_present<AndOp>(op) && visits < kMaxDepth) {
      llvm::append_range(pending, op->getOperands());
      continue;
    }
    auto comparison = llvm::dyn_cast_if_present<CompareOp>(op);
    if (!comparison)
      return {};
    Predicate predicate = comparison.getPredicate();
    Expr low(builder, op->getOperand(0)), high(builder, op->getOperand(1));
    if (predicate == Predicate::GT || predicate == Predicate::GE)
      std::swap(low, high);
    std::optional<Bound> bound;
    if (predicate != Predicate::EQ && predicate != Predicate::NE)
      bound = findBound(
          low, high, predicate == Predicate::LE || predicate == Predicate::GE);
    if (!bound)
      return {};
    bounds.push_back(*bound);
  }
  return bounds;
}

Expr tf::countTrips(const Counters::Bound &bound, Expr init, int64_t step) {
  ArrayRef<Expr> none;
  Expr limit =
      convert(bound.limit.rebuild(init.getBuilder(), none).tensor, DType::I64);
  Expr start = convert(init, DType::I64) * bound.counter.sign;
  Expr distance = apply<MaxOp>((bound.isNegated ? -limit : limit) - start +
                                   (bound.excess - bound.counter.offset),
                               0);
  step = std::abs(step);
  return step == 1 ? distance : (distance + (step - 1)) / step;
}
