//===- Periodic.cpp - Sizes that grow in a repeating pattern --------------===//

#include "Periodic.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using namespace kiln;
using namespace kiln::build;
using Kind = DimAtom::Kind;

/// The limit on periods and coefficients, which also rules out overflow.
static constexpr int64_t kLimit = 1 << 13;

namespace {
struct Pattern {
  int64_t period = 1;
  /// How much the size grows in one period.
  int64_t gain = 0;
};
} // namespace

static bool isModest(int64_t number) {
  return number >= -kLimit && number <= kLimit;
}

/// The pattern of `size`, taking all its symbols for one.
static std::optional<Pattern> findPattern(Dim size) {
  if (!llvm::isInt<32>(size.getConstantTerm()))
    return std::nullopt;
  Pattern sum;
  for (const DimTerm &term : size.getTerms()) {
    const DimAtom &atom = *term.factors.front();
    if (term.factors.size() != 1 || !isModest(term.coefficient))
      return std::nullopt;
    Pattern part = {1, 1};
    if (atom.kind != Kind::Symbol) {
      int64_t divisor = atom.rhs.asConstant().value_or(0);
      std::optional<Pattern> inner = findPattern(atom.lhs);
      if (atom.kind != Kind::FloorDiv || divisor < 1 || divisor > kLimit ||
          !inner)
        return std::nullopt;
      int64_t common = std::gcd(inner->gain, divisor);
      part = {inner->period * (divisor / common), inner->gain / common};
    }
    int64_t period = std::lcm(sum.period, part.period);
    if (period > kLimit)
      return std::nullopt;
    sum = {period, sum.gain * (period / sum.period) +
                       term.coefficient * part.gain * (period / part.period)};
    if (!llvm::isInt<24>(sum.gain))
      return std::nullopt;
  }
  return sum;
}

/// Much faster than `Dim::evaluate`, for a size that has a pattern.
static int64_t evaluateAt(Dim size, int64_t symbol) {
  int64_t sum = size.getConstantTerm();
  for (const DimTerm &term : size.getTerms()) {
    const DimAtom &atom = *term.factors.front();
    sum += term.coefficient *
           (atom.kind == Kind::Symbol
                ? symbol
                : llvm::divideFloorSigned(evaluateAt(atom.lhs, symbol),
                                          atom.rhs.getConstantTerm()));
  }
  return sum;
}

static std::optional<StringRef> getOnlySymbol(Dim size) {
  SmallVector<StringRef> symbols;
  size.collectSymbols(symbols);
  return symbols.size() == 1 ? std::optional(symbols.front()) : std::nullopt;
}

bool build::isPeriodicAndNonNegative(Dim size, Dim::SymbolRanges ranges) {
  std::optional<Pattern> pattern = findPattern(size);
  std::optional<StringRef> symbol = getOnlySymbol(size);
  if (!pattern || !symbol || pattern->gain < 0)
    return false;
  int64_t first = std::min<int64_t>(ranges(*symbol).low, INT32_MAX);
  return llvm::all_of(llvm::seq(first, first + pattern->period),
                      [&](int64_t at) { return evaluateAt(size, at) >= 0; });
}

Dim build::toSingleDivision(Dim size) {
  std::optional<Pattern> pattern = findPattern(size);
  std::optional<StringRef> symbol = getOnlySymbol(size);
  if (!pattern || !symbol || pattern->period == 1)
    return size;

  // The first two steps give the only candidate.
  SmallVector<int64_t, 2> steps;
  for (int64_t at = 1; at <= 2 * pattern->period && steps.size() < 2; ++at)
    if (evaluateAt(size, at) != evaluateAt(size, at - 1))
      steps.push_back(at);
  int64_t start = evaluateAt(size, 0);
  if (steps.size() < 2)
    return start;
  int64_t width = steps[1] - steps[0];
  Dim candidate =
      start + (evaluateAt(size, steps[0]) - start) *
                  floorDiv(Dim::symbol(*symbol) + width - steps[0], width);
  bool agrees = pattern->period % width == 0 &&
                llvm::all_of(llvm::seq(pattern->period + 1), [&](int64_t at) {
                  return evaluateAt(candidate, at) == evaluateAt(size, at);
                });
  return agrees ? candidate : size;
}
