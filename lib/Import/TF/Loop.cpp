//===- Loop.cpp - A loop as it is written ---------------------------------===//

#include "Trips.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace kiln;
using namespace kiln::tf;

namespace {
/// Thrown on learning something of the slots that changes how to build a trip.
struct Restart : std::exception {};
} // namespace

Trips::Trips(Walk &walk, const LoopParts &parts)
    : walk(walk), builder(walk.builder), parts(parts) {
  for (auto [init, isInvariant] : llvm::zip(parts.inits, parts.isInvariant))
    slots.push_back({init, isInvariant || !init});
  for (const auto &[cell, list] : walk.cells) {
    slots.push_back({list});
    cells.push_back(cell);
  }
}

//===----------------------------------------------------------------------===//
// One trip
//===----------------------------------------------------------------------===//

/// Makes the last of `values` the walk's cells, and gives the others.
static ArrayRef<Binding> setCells(Walk &walk, ArrayRef<int> cells,
                                  ArrayRef<Binding> values) {
  walk.cells.clear();
  for (auto [cell, list] : llvm::zip(cells, values.take_back(cells.size())))
    walk.cells[cell] = list;
  return values.drop_back(cells.size());
}

Bindings Trips::callBody(ArrayRef<Binding> values) {
  llvm::SaveAndRestore innermost(walk.trips, this);
  Bindings next = parts.body(setCells(walk, cells, values));
  for (int cell : cells)
    next.push_back(walk.cells.at(cell));
  for (auto [slot, value] : llvm::zip_equal(slots, next))
    if (slot.isInvariant && !slot.hasStayed)
      value = slot.init;
  return next;
}

Expr Trips::callCondition(Bindings &values) {
  llvm::SaveAndRestore<Trips *> innermost(walk.trips, nullptr);
  Binding condition = parts.condition(setCells(walk, cells, values));
  for (auto [cell, list] :
       llvm::zip(cells, MutableArrayRef(values).take_back(cells.size())))
    list = walk.cells.at(cell);
  return toCondition(condition);
}

Exprs Trips::flattenSlots(ArrayRef<Binding> values) const {
  Exprs leaves;
  for (auto [slot, value] : llvm::zip_equal(slots, values))
    if (!slot.isInvariant && !slot.isStreamed)
      slot.form.flatten(builder, value, leaves);
  return leaves;
}

Bindings Trips::rebuildSlots(ArrayRef<Expr> &leaves) const {
  return llvm::map_to_vector<0>(slots, [&](const Slot &slot) {
    return slot.isInvariant || slot.isStreamed
               ? slot.init
               : slot.form.rebuild(builder, leaves);
  });
}

Bindings Trips::getInits() const {
  return llvm::map_to_vector<0>(slots, std::mem_fn(&Slot::init));
}

/// Gives the carried values, with a watch on each list that needs one.
Bindings Trips::beginTrip(ArrayRef<Expr> leaves) {
  boundary->enter();
  counters.emplace(*boundary);
  Bindings values = rebuildSlots(leaves);
  for (auto [index, slot, value] : llvm::enumerate(slots, values)) {
    if (slot.isInvariant)
      continue;
    counters->add(int(index), value);
    if (!isList(value) || !(isSurveying || slot.isStreamed))
      continue;
    Object watched = copyUnwatched(*value.object);
    watched.watch = std::make_shared<Watch>();
    watched.watch->initial = slot.init;
    watched.watch->isStreamed = slot.isStreamed;
    watched.watch->isTrusted = slot.isTrusted;
    value = makeObject(std::move(watched));
  }
  return values;
}

std::optional<Trips::Sequence> Trips::findSequence(Expr index) const {
  std::optional<Linear> found = counters->match(index);
  if (!found || std::abs(slots[found->slot].step) != 1)
    return std::nullopt;
  const Slot &counter = slots[found->slot];
  std::optional<Shape> start = builder.tryGetDims(counter.init.tensor);
  if (!start || boundary->isLocal(start->front()))
    return std::nullopt;
  return Sequence{start->front() * found->sign + found->offset,
                  counter.step * found->sign};
}

//===----------------------------------------------------------------------===//
// The loop as it is written
//===----------------------------------------------------------------------===//

/// Whether the items of a list have a size that only one trip knows.
static bool hasLocalItems(const Form &form) {
  return llvm::any_of(form.parts, hasLocalItems) ||
         (form.shape.size() > 1 &&
          llvm::is_contained(llvm::drop_begin(form.shape), std::nullopt));
}

/// The use that a trip has made of a list, if that alone gave `next`.
static Watch::Use getUse(const Binding &argument, const Binding &next) {
  if (!argument.object || !argument.object->watch || !next.object ||
      next.object->watch != argument.object->watch)
    return Watch::Other;
  return next.object->watch->use;
}

/// Starts again if the trip has shown that it was built on a wrong guess.
void Trips::checkGuesses(ArrayRef<Binding> arguments, ArrayRef<Binding> next) {
  bool isWrong = false;
  for (auto [slot, argument, value] : llvm::zip(slots, arguments, next)) {
    if (!isSame(argument, value)) {
      slot.hasChanged = true;
      if (std::exchange(slot.hasStayed, false)) {
        slot.isInvariant = false;
        isWrong = true;
        continue;
      }
    } else if (!slot.isInvariant && !slot.hasChanged) {
      isWrong = slot.isInvariant = slot.hasStayed = true;
    }
    if (slot.isInvariant)
      continue;
    if (isList(argument) && argument.object->watch &&
        argument.object->watch->hasTrusted &&
        getUse(argument, value) != Watch::Pop) {
      slot.isTrusted = false;
      isWrong = true;
    }
    Form merged = Form::merge(slot.form, Form::describe(value, *boundary));
    if (!slot.form.isLessThan(merged))
      continue;
    if (isList(value) && hasLocalItems(merged))
      fail("it fills a list with items whose shape may change from trip to "
           "trip, but all the items of a list must have one shape");
    refinements.emplace_back(&slot, merged.forgetValues());
    isWrong = true;
  }
  if (isWrong)
    throw Restart();
}

void Trips::survey(ArrayRef<Binding> arguments, ArrayRef<Binding> next) {
  for (auto [index, slot] : llvm::enumerate(slots))
    slot.step = counters->findStep(int(index), next[index]);
  for (auto [slot, argument, value] : llvm::zip(slots, arguments, next)) {
    slot.use = slot.isInvariant ? Watch::Other : getUse(argument, value);
    if (slot.use == Watch::Set) {
      slot.indices = findSequence(value.object->watch->index);
      slot.grows = value.object->watch->grows;
    }
  }
  for (Read &read : reads)
    read.indices = findSequence(read.index);
  if (llvm::any_of(bounds, [&](const Counters::Bound &bound) {
        return slots[bound.counter.slot].step * bound.counter.sign <= 0;
      }))
    bounds.clear();
  isSurveyed = true;
}

/// Gives the last carried tensors, and then the number of trips.
Exprs Trips::buildWhile(bool isSurvey) {
  Exprs inits = flattenSlots(getInits());
  inits.push_back(builder.size(0));
  boundary.emplace(builder);
  llvm::SaveAndRestore surveying(isSurveying, isSurvey);
  return repeatWhile(entered, inits, [&](ArrayRef<Expr> carried) {
    Bindings arguments = beginTrip(carried);
    if (isSurvey) {
      isSurveyed = false;
      reads.clear();
      if (parts.isConditionPure)
        bounds = counters->findBounds(callCondition(arguments));
    }
    Bindings next = callBody(arguments);
    Expr condition = callCondition(next);
    if (isSurvey) {
      checkGuesses(arguments, next);
      survey(arguments, next);
    }
    Trip trip = {flattenSlots(next), {}, condition};
    trip.carried.push_back(carried.back() + 1);
    return trip;
  });
}

/// Whether a loop that is not counted is worth running once to count its trips.
/// A gradient cannot do with lists that grow.
bool Trips::needsRows() const {
  return parts.isConditionPure && llvm::any_of(slots, [&](const Slot &slot) {
           return slot.use == Watch::Push ||
                  (slot.use == Watch::Set && slot.grows && slot.indices &&
                   walk.needsGradients());
         });
}

Bindings Trips::run() {
  Bindings inits = getInits();
  entered = callCondition(inits);
  boundary.emplace(builder);
  for (auto [slot, init] : llvm::zip(slots, inits)) {
    slot.init = init;
    slot.form = Form::describe(init, *boundary).forgetValues();
  }

  Exprs leaves;
  while (leaves.empty()) {
    try {
      leaves = buildWhile(/*isSurvey=*/true);
    } catch (const Restart &) {
      for (auto &[slot, form] : std::exchange(refinements, {})) {
        Exprs filled;
        form.flatten(builder, slot->init, filled);
        ArrayRef<Expr> rest = filled;
        slot->init = form.rebuild(builder, rest);
        slot->form = form;
      }
    }
  }

  Bindings results;
  if (!isSurveyed || (bounds.empty() && !needsRows())) {
    ArrayRef<Expr> rest = leaves;
    results = rebuildSlots(rest);
  } else {
    leaves.back().getValue().getDefiningOp()->erase();
    Expr count;
    for (const Counters::Bound &bound : bounds) {
      const Slot &counter = slots[bound.counter.slot];
      Expr most = countTrips(bound, counter.init.tensor, counter.step);
      count = count ? apply<MinOp>(count, most) : most;
    }
    if (!count) {
      for (Slot &slot : slots)
        slot.isStreamed =
            slot.use == Watch::Push || (slot.use == Watch::Set && slot.grows);
      count = buildWhile(/*isSurvey=*/false).back();
      undoWrites(builder, count.getValue().getDefiningOp());
    }
    results = buildScan(toCount(count));
  }
  return Bindings(setCells(walk, cells, results));
}

Bindings tf::importLoop(Walk &walk, const LoopParts &parts) {
  return Trips(walk, parts).run();
}
