//===- Loop.cpp - Loops over any values -----------------------------------===//
//
// A loop is first built as it is written, as a `while` that carries whole
// lists. That shows which values change, which are counters, and what a trip
// does to each list. If the counters alone decide the number of trips, the
// loop is then built again as a `scan`: lists that it reads at a counter or
// pops become inputs, and those that it writes at a counter or pushes to
// become its rows.
//
//===----------------------------------------------------------------------===//

#include "Counters.h"
#include "Regions.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace kiln;
using namespace kiln::tf;

namespace {
/// The indices `start`, `start + step` and so on, where `step` is 1 or -1.
struct Sequence {
  Dim start;
  int64_t step;

  bool operator==(const Sequence &) const = default;
  Dim getLowest(Dim count) const {
    return step > 0 ? start : start + 1 - count;
  }
};

/// One of the values that a loop carries.
struct Slot {
  Binding init;
  bool isInvariant = false;
  /// Whether a trip has left it alone, and whether one has changed it. Both can
  /// be so, since a trip is first built for the sizes that the loop starts
  /// with.
  bool hasStayed = false, hasChanged = false;
  /// Whether it may be a list that is only ever popped.
  bool isTrusted = true;

  Form form = {};
  /// What a trip adds to a counter, or else 0.
  int64_t step = 0;
  /// What a trip does to a list, and where a Set writes.
  Watch::Use use = Watch::Other;
  std::optional<Sequence> indices = {};
  bool grows = false;

  /// Whether the list is the loop's rows, and not carried.
  bool isStreamed = false;
  Form itemForm = {};
};

/// A read of a list that the loop does not change.
struct Read {
  Binding list;
  Expr index;
  std::optional<Sequence> indices = {};
  Binding row = {};
};

/// Thrown on learning something of the slots that changes how to build a trip.
struct Restart : std::exception {};
} // namespace

namespace kiln::tf {
class Trips {
public:
  Trips(Walk &walk, const LoopParts &parts);

  Bindings run();
  /// The scan's row that is the item, or nothing.
  Binding findRow(const Binding &list, Expr index);

private:
  Bindings callBody(ArrayRef<Binding> values);
  Expr callCondition(Bindings &values);
  Exprs flattenSlots(ArrayRef<Binding> values) const;
  Bindings rebuildSlots(ArrayRef<Expr> &leaves) const;
  Bindings beginTrip(ArrayRef<Expr> leaves);
  std::optional<Sequence> findSequence(Expr index) const;

  Exprs buildWhile(bool isSurvey);
  void checkGuesses(ArrayRef<Binding> arguments, ArrayRef<Binding> next);
  void survey(ArrayRef<Binding> arguments, ArrayRef<Binding> next);
  bool needsRows() const;

  void chooseStreams(Dim count);
  Bindings buildScan(Dim count);
  Binding finishStream(const Slot &slot, const Binding &rows, Dim count);

  Walk &walk;
  Builder &builder;
  const LoopParts &parts;
  /// The loop's own values, and then the cells that are listed in `cells`.
  std::vector<Slot> slots;
  SmallVector<int> cells;
  /// Whether there is a first trip.
  Expr entered;

  std::optional<Boundary> boundary;
  std::optional<Counters> counters;
  /// Empty unless the loop is counted.
  SmallVector<Counters::Bound, 0> bounds;
  SmallVector<Read, 0> reads;
  bool isSurveying = false, isSurveyed = false;
  /// Slots to fill in before the next attempt, each with its fuller form.
  SmallVector<std::pair<Slot *, Form>, 0> refinements;
};
} // namespace kiln::tf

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

static Bindings getInits(ArrayRef<Slot> slots) {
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

std::optional<Sequence> Trips::findSequence(Expr index) const {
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

Binding Trips::findRow(const Binding &list, Expr index) {
  if (list.object->watch || llvm::any_of(getLeaves(list), [&](Expr leaf) {
        return !leaf.getValue().getParentRegion()->isProperAncestor(
            boundary->getBlock()->getParent());
      }))
    return {};
  if (isSurveying) {
    // A read in a branch says nothing of how long the list must be.
    if (builder.size(0).getValue().getParentBlock() == boundary->getBlock())
      reads.push_back({list, index});
    return {};
  }
  std::optional<Sequence> indices = findSequence(index);
  for (const Read &read : reads)
    if (read.row && isSame(read.list, list) && read.indices == indices)
      return read.row;
  return {};
}

Binding tf::readItem(Walk &walk, const Binding &list, Expr index,
                     const ItemHint &hint) {
  if (walk.trips && hasKind(list, Object::List))
    if (Binding row = walk.trips->findRow(list, index))
      return row;
  return getItem(list, index, hint);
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
    if (isList(argument) && argument.object->watch->hasTrusted &&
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
  Exprs inits = flattenSlots(getInits(slots));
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

//===----------------------------------------------------------------------===//
// The loop as a scan
//===----------------------------------------------------------------------===//

void Trips::chooseStreams(Dim count) {
  const SizeFacts &facts = builder.getFacts();
  // Requires the list to have the items, unless that may fail with no trips.
  auto fits = [&](Sequence indices, const Binding &list, bool grows) {
    Dim lowest = indices.getLowest(count), length = getLength(list);
    if (!facts.isAtMost(0, lowest) || !(facts.isAtMost(lowest, length) ||
                                        facts.isAtMost(lowest + count, length)))
      return false;
    if (!grows)
      builder.requireAtMost(lowest + count, length,
                            Message("the loop needs ", lowest + count,
                                    " items of a list or TensorArray that has ",
                                    length));
    return true;
  };
  for (Slot &slot : slots) {
    if (slot.use == Watch::Pop && hasKind(slot.init, Object::List))
      slot.isStreamed = fits({0, 1}, slot.init, false);
    else if (slot.use == Watch::Set && slot.indices)
      slot.isStreamed = fits(*slot.indices, slot.init, slot.grows);
    else
      slot.isStreamed = slot.use == Watch::Push;
  }
  llvm::erase_if(reads, [&](const Read &read) {
    return !read.indices || !fits(*read.indices, read.list, false);
  });
}

/// The list after the loop, which has written `rows` to it in their order.
Binding Trips::finishStream(const Slot &slot, const Binding &rows, Dim count) {
  const SizeFacts &facts = builder.getFacts();
  Dim length = getLength(slot.init);
  if (slot.use == Watch::Pop)
    return sliceList(slot.init, 0, facts.simplify(length - count));
  if (slot.use == Watch::Push)
    return concatLists(slot.init, makeList(rows));
  Dim lowest = facts.simplify(slot.indices->getLowest(count));
  Dim end = facts.simplify(minimum(lowest + count, length));
  return concatLists(
      concatLists(sliceList(slot.init, 0, lowest), makeList(rows)),
      sliceList(slot.init, end, facts.simplify(length - end)));
}

Bindings Trips::buildScan(Dim count) {
  chooseStreams(count);
  // The loop of a gradient runs backwards over the rows of the forward one.
  bool isBackward = llvm::any_of(slots, [](const Slot &slot) {
    return slot.isStreamed && slot.use == Watch::Pop;
  });
  auto orient = [&](const Binding &items, int64_t step) {
    return mapLeaves(items, [&](Expr leaf) {
      bool isRight = (step < 0) == isBackward || findRepeatedItem(leaf);
      return isRight ? leaf : reverse(leaf, 0);
    });
  };

  Bindings sources;
  auto addSource = [&](const Binding &list, Sequence indices) {
    Binding part = sliceList(list, indices.getLowest(count), count);
    sources.push_back(orient(part.object->parts[0], indices.step));
  };
  for (const Read &read : reads)
    addSource(read.list, *read.indices);
  for (const Slot &slot : slots)
    if (slot.isStreamed && slot.use == Watch::Pop)
      addSource(slot.init, {getLength(slot.init) - 1, -1});
  Exprs inputs;
  for (const Binding &source : sources)
    llvm::copy_if(getLeaves(source), std::back_inserter(inputs),
                  [](Expr leaf) { return !findRepeatedItem(leaf); });

  auto buildTrip = [&](ArrayRef<Expr> carried, ArrayRef<Expr> rows) {
    Bindings arguments = beginTrip(carried);
    ArrayRef<Binding> pending = sources;
    auto takeRow = [&] {
      return mapLeaves(pending.consume_front(), [&](Expr leaf) {
        Expr item = findRepeatedItem(leaf);
        return item ? item : rows.consume_front();
      });
    };
    for (Read &read : reads)
      read.row = takeRow();
    for (auto [slot, argument] : llvm::zip(slots, arguments)) {
      if (slot.isStreamed && slot.use == Watch::Pop)
        argument.object->watch->item = takeRow();
      if (slot.step == 1 && builder.tryGetDims(slot.init.tensor) == Shape{0})
        builder.noteCounter(argument.tensor, count);
    }
    Trip trip = {flattenSlots(callBody(arguments))};
    for (auto [slot, argument] : llvm::zip(slots, arguments))
      if (slot.isStreamed && slot.use != Watch::Pop) {
        const Binding &item = argument.object->watch->item;
        slot.itemForm = Form::describe(item, *boundary);
        slot.itemForm.flatten(builder, item, trip.rows);
      }
    return trip;
  };
  Exprs inits = flattenSlots(getInits(slots));
  boundary.emplace(builder);
  Exprs leaves =
      scan(builder, count, inits, inputs, buildTrip, {.reverse = isBackward});

  ArrayRef<Expr> rest = leaves;
  Bindings results = rebuildSlots(rest);
  for (auto [slot, result] : llvm::zip(slots, results)) {
    // In this form, the count can size the loop of the gradient.
    if (slot.step != 0)
      result = slot.init.tensor + count * slot.step;
    if (!slot.isStreamed)
      continue;
    Binding rows;
    if (slot.use != Watch::Pop)
      rows = orient(slot.itemForm.rebuild(builder, rest, count),
                    slot.use == Watch::Set ? slot.indices->step : 1);
    result = finishStream(slot, rows, count);
  }
  return results;
}

Bindings Trips::run() {
  Bindings inits = getInits(slots);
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
