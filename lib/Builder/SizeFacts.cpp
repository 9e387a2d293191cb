//===- SizeFacts.cpp - What the checks so far imply -----------------------===//

#include "kiln/Builder/SizeFacts.h"

#include "Periodic.h"
#include "kiln/Builder/SizeLimits.h"

#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace kiln;
using namespace kiln::build;
using Kind = DimAtom::Kind;

static bool containsAtom(Dim size, Dim atom) {
  return llvm::any_of(size.getTerms(), [&](const DimTerm &term) {
    return llvm::any_of(term.factors, [&](const DimAtom *factor) {
      return factor == atom.asAtom() || containsAtom(factor->lhs, atom) ||
             containsAtom(factor->rhs, atom);
    });
  });
}

/// The most factors of any term, at any depth.
static size_t getDegree(Dim size) {
  size_t degree = 0;
  for (const DimTerm &term : size.getTerms())
    for (const DimAtom *factor : term.factors)
      degree = std::max({degree, term.factors.size(), getDegree(factor->lhs),
                         getDegree(factor->rhs)});
  return degree;
}

/// `size.replace`, unless multiplying out the replacements would never end.
static Dim replaceAtoms(Dim size,
                        function_ref<std::optional<Dim>(Dim)> replacement) {
  constexpr double kMaxTerms = 1 << 16;
  auto degree = double(getDegree(size));
  return size.replace([&](Dim atom) {
    std::optional<Dim> other = replacement(atom);
    if (other && std::pow(double(countTerms(*other)), degree) > kMaxTerms)
      failOnOpenDims("a size");
    return other;
  });
}

/// Whether some term of `a` is a multiple of one of `b`.
static bool shareTerm(Dim a, Dim b) {
  return llvm::any_of(a.getTerms(), [&](const DimTerm &x) {
    return llvm::any_of(
        b.getTerms(), [&](const DimTerm &y) { return x.factors == y.factors; });
  });
}

void SizeFacts::declare(StringRef symbol) {
  Dim::symbol(symbol).collectSymbols(symbols);
}

std::pair<int64_t, int64_t> SizeFacts::getComplexity(Dim size) const {
  std::optional<StringRef> name = size.asSymbol();
  return {countAtoms(size),
          (name ? llvm::find(symbols, *name) : symbols.end()) -
              symbols.begin()};
}

Dim SizeFacts::getSimpler(Dim a, Dim b) const {
  a = simplify(a);
  b = simplify(b);
  return getComplexity(b) < getComplexity(a) ? b : a;
}

Interval SizeFacts::getRange(StringRef symbol) const {
  auto it = ranges.find(symbol);
  return it == ranges.end() ? Interval{0, kMaxSymbolValue} : it->second;
}

//===----------------------------------------------------------------------===//
// Learning
//===----------------------------------------------------------------------===//

void SizeFacts::learnNonNegative(Dim size) {
  size = simplify(size);
  // It is safe to learn nothing, but not to learn what has wrapped.
  if (size.isConstant() || getMagnitude(size) == INT64_MAX ||
      proveAtMost(0, size))
    return;
  cache.clear();
  const DimTerm &term = size.getTerms().front();
  const DimAtom &atom = *term.factors.front();
  int64_t scale = term.coefficient, offset = size.getConstantTerm();
  bool isLinear = size.getTerms().size() == 1 && term.factors.size() == 1;
  if (isLinear && atom.kind == Kind::Symbol) {
    Interval range = getRange(atom.name);
    if (scale > 0)
      range.low = std::max(range.low, llvm::divideCeilSigned(-offset, scale));
    else
      range.high =
          std::min(range.high, llvm::divideFloorSigned(offset, -scale));
    ranges[atom.name] = range;
    return;
  }
  nonNegative.push_back(size);
  if (isLinear && scale == 1 && atom.kind == Kind::FloorDiv &&
      atom.rhs.asConstant().value_or(0) > 0 &&
      getMagnitude(offset) < INT64_MAX / 2 / getMagnitude(atom.rhs))
    learnNonNegative(atom.lhs + atom.rhs * offset);
}

void SizeFacts::learnEqual(Dim a, Dim b) {
  Dim difference = simplify(a - b);

  // Solve for the most complex atom that can be isolated.
  std::optional<std::pair<Dim, Dim>> best;
  for (const DimTerm &term : difference.getTerms()) {
    if (term.factors.size() != 1)
      continue;
    Dim atom = Dim::fromAtom(term.factors.front());
    std::optional<Dim> value =
        exactDiv(atom * term.coefficient - difference, term.coefficient);
    // A symbol is known not to be negative, which its replacement must show.
    if (!value || containsAtom(*value, atom) ||
        (atom.asSymbol() && !value->isNonNegative()))
      continue;
    if (!best || getComplexity(best->first) < getComplexity(atom))
      best = {atom, *value};
  }
  if (!best) {
    learnNonNegative(difference);
    learnNonNegative(-difference);
    return;
  }
  addRule(best->first, best->second);
}

void SizeFacts::addRule(Dim atom, Dim replacement) {
  auto substitute = [&](Dim size) {
    if (!containsAtom(size, atom))
      return size;
    return replaceAtoms(size, [&](Dim other) {
      return other == atom ? std::optional(replacement) : std::nullopt;
    });
  };
  for (auto &[from, to] : rules) {
    from = substitute(from);
    to = substitute(to);
  }
  llvm::erase_if(rules, [](const auto &rule) {
    return !rule.first.asAtom() || containsAtom(rule.second, rule.first) ||
           isUnwieldy(rule.first) || isUnwieldy(rule.second);
  });
  for (Dim &size : nonNegative)
    size = substitute(size);
  llvm::erase_if(nonNegative, isUnwieldy);
  rules.emplace_back(atom, replacement);
  cache.clear();

  // What was known of the atom now holds of its replacement.
  const DimAtom &old = *atom.asAtom();
  if (old.kind == Kind::Symbol) {
    Interval range = getRange(old.name);
    learnNonNegative(replacement - range.low);
    if (range.high < kMaxSymbolValue)
      learnNonNegative(range.high - replacement);
  } else if (old.kind != Kind::FloorDiv) {
    for (Dim side : {old.lhs, old.rhs})
      learnNonNegative(old.kind == Kind::Min ? side - replacement
                                             : replacement - side);
  }
}

//===----------------------------------------------------------------------===//
// Asking
//===----------------------------------------------------------------------===//

bool SizeFacts::proveAtMost(Dim a, Dim b) const {
  auto rangeOf = [&](StringRef symbol) { return getRange(symbol); };
  Interval left = a.getBounds(rangeOf), right = b.getBounds(rangeOf);
  if (left.high <= right.low && left.high != INT64_MAX &&
      right.low != INT64_MIN)
    return true;
  if (a.isConstant() && b.isConstant())
    return a.getConstantTerm() <= b.getConstantTerm();
  // The difference would wrap for an end such as INT64_MAX.
  if (!llvm::isInt<62>(a.getConstantTerm()) ||
      !llvm::isInt<62>(b.getConstantTerm()))
    return false;
  Dim gap = b - a;
  return isPeriodicAndNonNegative(gap, rangeOf) || gap.isNonNegative(rangeOf) ||
         llvm::any_of(nonNegative, [&](Dim fact) {
           return shareTerm(gap, fact) &&
                  (gap - fact).getBounds(rangeOf).low >= 0;
         });
}

std::optional<Dim> SizeFacts::simplifyAtom(Dim atom) const {
  for (auto [from, to] : rules)
    if (from == atom)
      return to;
  const DimAtom &parts = *atom.asAtom();
  if (parts.kind != Kind::Min && parts.kind != Kind::Max)
    return std::nullopt;
  if (proveAtMost(parts.lhs, parts.rhs))
    return parts.kind == Kind::Min ? parts.lhs : parts.rhs;
  if (proveAtMost(parts.rhs, parts.lhs))
    return parts.kind == Kind::Min ? parts.rhs : parts.lhs;
  return std::nullopt;
}

Dim SizeFacts::simplify(Dim size) const {
  if (size.isConstant())
    return size;
  if (auto it = cache.find(size); it != cache.end())
    return it->second;
  // Each region copies the facts, and the cache with them.
  constexpr size_t kMaxCached = 512;
  if (cache.size() == kMaxCached)
    cache.clear();
  Dim simple = replaceAtoms(size, [&](Dim atom) { return simplifyAtom(atom); });
  cache.emplace(size, simple);
  return simple;
}

Shape SizeFacts::simplify(ArrayRef<Dim> shape) const {
  Shape result;
  for (Dim size : shape)
    result.push_back(simplify(size));
  return result;
}

Dim SizeFacts::shorten(Dim size) const {
  return simplify(toSingleDivision(simplify(size)));
}

bool SizeFacts::isAtMost(Dim a, Dim b) const {
  return proveAtMost(simplify(a), simplify(b));
}

bool SizeFacts::isEqual(Dim a, Dim b) const {
  return a == b || (isAtMost(a, b) && isAtMost(b, a));
}

Dim SizeFacts::indicateAtMost(Dim a, Dim b) const {
  if (a == INT64_MIN || b == INT64_MAX || isAtMost(a, b))
    return 1;
  // Each form of "b < a" wraps for one end of the integers, but not this one.
  if (a.isConstant() ? isAtMost(b, a - 1) : isAtMost(b + 1, a))
    return 0;
  return simplify(minimum(maximum(b - a + 1, 0), 1));
}
