//===- Trips.h - Loops over any values ------------------------------------===//
//
// A loop is first built as it is written, as a `while` that carries whole
// lists. That shows which values change, which are counters, and what a trip
// does to each list. If the counters alone decide the number of trips, the
// loop is then built again as a `scan`: lists that it reads at a counter or
// pops become inputs, and those that it writes at a counter or pushes to
// become its rows.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_IMPORT_TF_TRIPS_H
#define KILN_LIB_IMPORT_TF_TRIPS_H

#include "Counters.h"
#include "Regions.h"

namespace kiln::tf {

class Trips {
public:
  Trips(Walk &walk, const LoopParts &parts);

  Bindings run();
  /// The scan's row that is the item, or nothing.
  Binding findRow(const Binding &list, Expr index);

private:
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
    /// Whether a trip has left it alone, and whether one has changed it. Both
    /// can be so, since a trip is first built for the sizes that the loop
    /// starts with.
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

  Bindings getInits() const;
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

#endif // KILN_LIB_IMPORT_TF_TRIPS_H
