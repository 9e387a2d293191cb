//===- Scan.cpp - A counted loop, with lists as its rows ------------------===//

#include "Trips.h"

using namespace kiln;
using namespace kiln::tf;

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
  Exprs inits = flattenSlots(getInits());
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
