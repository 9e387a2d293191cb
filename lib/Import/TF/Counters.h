//===- Counters.h - Finds how many trips a loop makes ---------------------===//
//
// This reads the IR of a trip, so it does not matter how a model spells its
// counters, or in how many functions.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_IMPORT_TF_COUNTERS_H
#define KILN_LIB_IMPORT_TF_COUNTERS_H

#include "Objects.h"

namespace kiln::tf {

/// A carried value's contribution to an integer: `sign * value + offset`.
struct Linear {
  int slot;
  int64_t sign;
  Dim offset;
};

/// The carried integers of a loop, in the trip that is being built.
class Counters {
public:
  explicit Counters(const Boundary &boundary) : boundary(boundary) {}

  /// Makes `value` what the carried value `slot` is at the start of the trip.
  void add(int slot, const Binding &value);

  std::optional<Linear> match(Expr value) const;

  /// By how much a trip that ends with `next` changes `slot`, or 0 if that is
  /// no constant.
  int64_t findStep(int slot, const Binding &next) const;

  /// That the loop goes on only while `counter < limit + excess`.
  struct Bound {
    Linear counter;
    /// Something that is known, and whether to negate it.
    Form limit;
    bool isNegated;
    int64_t excess;
  };

  /// The bounds that `condition` is the conjunction of, or none.
  SmallVector<Bound, 0> findBounds(Expr condition) const;

private:
  std::optional<Dim> findInvariant(Expr value) const;
  std::optional<Bound> findBound(Expr low, Expr high, int64_t excess) const;
  bool hoist(Value value, int depth) const;

  const Boundary &boundary;
  DenseMap<Value, int> slots;
};

/// The trips until the counter of `bound`, which starts as `init` and moves by
/// `step` towards the limit, gets there.
Expr countTrips(const Counters::Bound &bound, Expr init, int64_t step);

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_COUNTERS_H
