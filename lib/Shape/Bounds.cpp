//===- Bounds.cpp - What can be proved about a size's value ---------------===//

#include "kiln/Shape/Dim.h"

#include "llvm/Support/MathExtras.h"

using namespace kiln;
using Kind = DimAtom::Kind;

static constexpr Interval kUnbounded = {INT64_MIN, INT64_MAX};

static int64_t saturate(__int128_t value) {
  return static_cast<int64_t>(
      std::clamp<__int128_t>(value, INT64_MIN, INT64_MAX));
}

static Interval add(Interval a, Interval b) {
  bool noLow = a.low == INT64_MIN || b.low == INT64_MIN;
  bool noHigh = a.high == INT64_MAX || b.high == INT64_MAX;
  return {noLow ? INT64_MIN : saturate(__int128_t(a.low) + b.low),
          noHigh ? INT64_MAX : saturate(__int128_t(a.high) + b.high)};
}

static Interval multiply(Interval a, Interval b) {
  // One past the limit, so that "no bound" survives a change of sign.
  auto widen = [](int64_t end) { return __int128_t(end) + (end == INT64_MAX); };
  auto [low, high] = std::minmax(
      {widen(a.low) * widen(b.low), widen(a.low) * widen(b.high),
       widen(a.high) * widen(b.low), widen(a.high) * widen(b.high)});
  return {saturate(low), saturate(high)};
}

static Interval getAtomBounds(const DimAtom &atom, Dim::SymbolRanges ranges) {
  if (atom.kind == Kind::Symbol)
    return ranges ? ranges(atom.name) : Interval{0, kMaxSymbolValue};
  Interval a = atom.lhs.getBounds(ranges), b = atom.rhs.getBounds(ranges);
  if (atom.kind == Kind::Min)
    return {std::min(a.low, b.low), std::min(a.high, b.high)};
  if (atom.kind == Kind::Max)
    return {std::max(a.low, b.low), std::max(a.high, b.high)};
  if (b.low > 0 && b.low == b.high)
    return {a.low == INT64_MIN ? a.low : llvm::divideFloorSigned(a.low, b.low),
            a.high == INT64_MAX ? a.high
                                : llvm::divideFloorSigned(a.high, b.low)};
  return a.low >= 0 && b.low >= 0 ? Interval{0, a.high} : kUnbounded;
}

Interval Dim::getBounds(SymbolRanges ranges) const {
  Interval sum = {constant, constant};
  for (const DimTerm &term : getTerms()) {
    Interval value = {term.coefficient, term.coefficient};
    for (const DimAtom *atom : term.factors)
      value = multiply(value, getAtomBounds(*atom, ranges));
    sum = add(sum, value);
  }
  return sum;
}

/// Intervals forget that `n` and `min(n, 8)` move together. This removes one
/// atom at a time, by cases, until intervals suffice or `depth` runs out.
static bool proveNonNegative(Dim dim, Dim::SymbolRanges ranges, int depth) {
  Interval bounds = dim.getBounds(ranges);
  if (bounds.low >= 0)
    return true;
  if (bounds.high < 0 || depth == 0)
    return false;
  auto prove = [&](Dim other) {
    return proveNonNegative(other, ranges, depth - 1);
  };
  for (const DimTerm &term : dim.getTerms()) {
    const DimAtom &atom = *term.factors[0];
    if (term.factors.size() != 1 || atom.kind == Kind::Symbol)
      continue;
    int64_t scale = term.coefficient;
    Dim rest = dim - Dim::fromAtom(&atom) * scale;
    if (atom.kind != Kind::FloorDiv) {
      Dim left = rest + atom.lhs * scale, right = rest + atom.rhs * scale;
      bool takesLarger = (atom.kind == Kind::Max) == (scale > 0);
      return takesLarger ? prove(left) || prove(right)
                         : prove(left) && prove(right);
    }
    // y - (d - 1) <= d * (y / d) <= y, and an integer above -1 is not negative.
    int64_t divisor = atom.rhs.asConstant().value_or(0);
    if (divisor > 0 && divisor < (1 << 16))
      return prove(rest * divisor +
                   (atom.lhs - (scale > 0 ? divisor - 1 : 0)) * scale +
                   (divisor - 1));
  }
  return false;
}

bool Dim::isNonNegative(SymbolRanges ranges) const {
  return proveNonNegative(*this, ranges, /*depth=*/4);
}
