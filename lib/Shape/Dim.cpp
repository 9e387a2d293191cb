//===- Dim.cpp - The canonical form of symbolic sizes ---------------------===//

#include "kiln/Shape/Dim.h"

#include "llvm/Support/MathExtras.h"

#include <compare>
#include <mutex>
#include <numeric>
#include <set>

using namespace kiln;
using Kind = DimAtom::Kind;
using Terms = SmallVector<DimTerm, 2>;

//===----------------------------------------------------------------------===//
// Order and interning
//===----------------------------------------------------------------------===//

// The order is structural, never by address, so that output is reproducible.
static std::strong_ordering compare(Dim a, Dim b);

static std::strong_ordering compareAtoms(const DimAtom *a, const DimAtom *b) {
  if (a == b)
    return std::strong_ordering::equal;
  if (auto order = std::tie(a->kind, a->name) <=> std::tie(b->kind, b->name);
      order != 0)
    return order;
  return a->lhs != b->lhs ? compare(a->lhs, b->lhs) : compare(a->rhs, b->rhs);
}

static bool atomPrecedes(const DimAtom *a, const DimAtom *b) {
  return compareAtoms(a, b) < 0;
}

/// Higher degrees come first, which makes this a monomial order.
static std::strong_ordering compareFactors(const DimTerm &a, const DimTerm &b) {
  if (a.factors.size() != b.factors.size())
    return b.factors.size() <=> a.factors.size();
  return std::lexicographical_compare_three_way(
      a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
      compareAtoms);
}

static std::strong_ordering compareSums(ArrayRef<DimTerm> a,
                                        ArrayRef<DimTerm> b) {
  return std::lexicographical_compare_three_way(
      a.begin(), a.end(), b.begin(), b.end(),
      [](const DimTerm &x, const DimTerm &y) {
        auto order = compareFactors(x, y);
        return order != 0 ? order : x.coefficient <=> y.coefficient;
      });
}

static std::strong_ordering compare(Dim a, Dim b) {
  auto order = compareSums(a.getTerms(), b.getTerms());
  return order != 0 ? order : a.getConstantTerm() <=> b.getConstantTerm();
}

namespace {
struct StructuralLess {
  bool operator()(const DimAtom &a, const DimAtom &b) const {
    return atomPrecedes(&a, &b);
  }
  bool operator()(const Terms &a, const Terms &b) const {
    return compareSums(a, b) < 0;
  }
};
} // namespace

template <typename T>
static const T *intern(T value) {
  static std::mutex mutex;
  static std::set<T, StructuralLess> table;
  std::scoped_lock lock(mutex);
  return &*table.insert(std::move(value)).first;
}

static Dim makeAtom(Kind kind, Dim lhs, Dim rhs) {
  return Dim::fromAtom(intern(DimAtom{kind, "", lhs, rhs}));
}

static int64_t wrappingAdd(int64_t a, int64_t b) {
  return static_cast<int64_t>(uint64_t(a) + uint64_t(b));
}

static int64_t wrappingMul(int64_t a, int64_t b) {
  return static_cast<int64_t>(uint64_t(a) * uint64_t(b));
}

Dim Dim::fromTerms(Terms terms, int64_t constant) {
  for (DimTerm &term : terms)
    llvm::sort(term.factors, atomPrecedes);
  llvm::sort(terms, [](const DimTerm &a, const DimTerm &b) {
    return compareFactors(a, b) < 0;
  });
  Terms merged;
  for (DimTerm &term : terms) {
    if (term.factors.empty())
      constant = wrappingAdd(constant, term.coefficient);
    else if (!merged.empty() && merged.back().factors == term.factors)
      merged.back().coefficient =
          wrappingAdd(merged.back().coefficient, term.coefficient);
    else
      merged.push_back(std::move(term));
  }
  llvm::erase_if(merged, [](DimTerm &term) { return term.coefficient == 0; });
  Dim result(constant);
  if (!merged.empty())
    result.terms = intern(std::move(merged));
  return result;
}

Dim Dim::fromAtom(const DimAtom *atom) {
  return fromTerms({DimTerm{1, {atom}}}, 0);
}

Dim Dim::symbol(StringRef name) {
  return fromAtom(intern(DimAtom{Kind::Symbol, name.str(), 0, 0}));
}

ArrayRef<DimTerm> Dim::getTerms() const {
  return terms ? ArrayRef<DimTerm>(*terms) : ArrayRef<DimTerm>();
}

const DimAtom *Dim::asAtom() const {
  if (!terms || terms->size() != 1 || constant != 0)
    return nullptr;
  const DimTerm &term = terms->front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0]
                                                           : nullptr;
}

std::optional<StringRef> Dim::asSymbol() const {
  if (const DimAtom *atom = asAtom(); atom && atom->kind == Kind::Symbol)
    return atom->name;
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

/// All the terms, with the constant one last.
static Terms getAllTerms(Dim dim) {
  Terms terms(dim.getTerms());
  if (dim.getConstantTerm() != 0)
    terms.push_back({dim.getConstantTerm(), {}});
  return terms;
}

Dim kiln::operator+(Dim a, Dim b) {
  if (a.isConstant() && b.isConstant())
    return wrappingAdd(a.getConstantTerm(), b.getConstantTerm());
  if (a == 0 || b == 0)
    return a == 0 ? b : a;
  Terms terms(a.getTerms());
  llvm::append_range(terms, b.getTerms());
  return Dim::fromTerms(std::move(terms),
                        wrappingAdd(a.getConstantTerm(), b.getConstantTerm()));
}

Dim kiln::operator*(Dim a, Dim b) {
  if (a.isConstant() && b.isConstant())
    return wrappingMul(a.getConstantTerm(), b.getConstantTerm());
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  Terms terms;
  for (const DimTerm &x : getAllTerms(a))
    for (const DimTerm &y : getAllTerms(b)) {
      terms.push_back({wrappingMul(x.coefficient, y.coefficient), x.factors});
      llvm::append_range(terms.back().factors, y.factors);
    }
  return Dim::fromTerms(std::move(terms), 0);
}

Dim kiln::operator-(Dim a) { return a * -1; }

Dim kiln::operator-(Dim a, Dim b) { return a + -b; }

std::optional<Dim> kiln::exactDiv(Dim a, Dim b) {
  if (b == 0)
    return std::nullopt;
  if (b == -1)
    return -a;
  // Long division: each step removes the leading term of what is left.
  DimTerm divisor = getAllTerms(b).front();
  Dim quotient = 0;
  while (a != 0) {
    DimTerm term = getAllTerms(a).front();
    if (term.coefficient == INT64_MIN || term.coefficient % divisor.coefficient)
      return std::nullopt;
    term.coefficient /= divisor.coefficient;
    for (const DimAtom *factor : divisor.factors) {
      auto *it = llvm::find(term.factors, factor);
      if (it == term.factors.end())
        return std::nullopt;
      term.factors.erase(it);
    }
    Dim step = Dim::fromTerms({term}, 0);
    quotient = quotient + step;
    a = a - step * b;
  }
  return quotient;
}

static Dim floorDivByPositive(Dim a, int64_t divisor) {
  // Multiples of the divisor move outside the division.
  Terms whole, rest;
  int64_t common = divisor;
  for (DimTerm term : a.getTerms()) {
    if (term.coefficient % divisor == 0) {
      term.coefficient /= divisor;
      whole.push_back(term);
    } else {
      common = std::gcd(common, term.coefficient % divisor);
      rest.push_back(term);
    }
  }
  Dim outside = Dim::fromTerms(
      whole, llvm::divideFloorSigned(a.getConstantTerm(), divisor));
  if (rest.empty())
    return outside;

  // (g*x + k) / (g*d) == (x + k / g) / d.
  for (DimTerm &term : rest)
    term.coefficient /= common;
  Dim inside =
      Dim::fromTerms(rest, llvm::mod(a.getConstantTerm(), divisor) / common);
  divisor /= common;

  // (y / e + x) / d == (y + e*x) / (e*d), so a chain of strides is one atom.
  for (const DimTerm &term : rest) {
    const DimAtom *atom = term.factors[0];
    if (term.coefficient != 1 || term.factors.size() != 1 ||
        atom->kind != Kind::FloorDiv)
      continue;
    int64_t inner = atom->rhs.asConstant().value_or(0);
    if (inner > 0 && inner < kMaxSymbolValue / divisor)
      return outside + floorDivByPositive(
                           atom->lhs + (inside - Dim::fromAtom(atom)) * inner,
                           inner * divisor);
  }

  Interval bounds = inside.getBounds();
  if (bounds.low >= 0 && bounds.high < divisor)
    return outside;
  return outside + makeAtom(Kind::FloorDiv, inside, divisor);
}

Dim kiln::floorDiv(Dim a, Dim b) {
  if (b == 0)
    return 0;
  if (std::optional<Dim> quotient = exactDiv(a, b))
    return *quotient;
  std::optional<int64_t> divisor = b.asConstant();
  if (divisor && a.isConstant())
    return llvm::divideFloorSigned(a.getConstantTerm(), *divisor);
  if (!divisor || *divisor == INT64_MIN)
    return makeAtom(Kind::FloorDiv, a, b);
  return *divisor > 0 ? floorDivByPositive(a, *divisor)
                      : floorDivByPositive(-a, -*divisor);
}

Dim kiln::ceilDiv(Dim a, Dim b) {
  if (!a.isConstant() && b.asConstant().value_or(0) > 0)
    return floorDiv(a + b - 1, b);
  return -floorDiv(-a, b);
}

Dim kiln::floorMod(Dim a, Dim b) { return a - floorDiv(a, b) * b; }

static bool isAtMost(Dim a, Dim b) {
  // The bounds decide first, since b - a wraps for an end like INT64_MAX.
  if (a.getBounds().high <= b.getBounds().low)
    return true;
  int64_t difference = 0;
  return !llvm::SubOverflow(b.getConstantTerm(), a.getConstantTerm(),
                            difference) &&
         (b - a).isNonNegative();
}

static Dim makeExtremum(Kind kind, Dim a, Dim b) {
  if (isAtMost(a, b))
    return kind == Kind::Min ? a : b;
  if (isAtMost(b, a))
    return kind == Kind::Min ? b : a;
  return compare(a, b) > 0 ? makeAtom(kind, a, b) : makeAtom(kind, b, a);
}

Dim kiln::minimum(Dim a, Dim b) { return makeExtremum(Kind::Min, a, b); }

Dim kiln::maximum(Dim a, Dim b) { return makeExtremum(Kind::Max, a, b); }

Dim kiln::product(ArrayRef<Dim> dims) {
  return std::accumulate(dims.begin(), dims.end(), Dim(1), std::multiplies());
}

std::optional<SmallVector<int64_t>> kiln::asConstants(ArrayRef<Dim> dims) {
  SmallVector<int64_t> values;
  for (Dim dim : dims) {
    if (!dim.isConstant())
      return std::nullopt;
    values.push_back(dim.getConstantTerm());
  }
  return values;
}

//===----------------------------------------------------------------------===//
// Substitution
//===----------------------------------------------------------------------===//

static Dim rebuild(Kind kind, Dim lhs, Dim rhs) {
  return kind == Kind::FloorDiv ? floorDiv(lhs, rhs)
                                : makeExtremum(kind, lhs, rhs);
}

Dim Dim::replace(function_ref<std::optional<Dim>(Dim)> replacement) const {
  Dim sum = constant;
  for (const DimTerm &term : getTerms()) {
    Dim value = term.coefficient;
    for (const DimAtom *atom : term.factors) {
      Dim factor = atom->kind == Kind::Symbol
                       ? fromAtom(atom)
                       : rebuild(atom->kind, atom->lhs.replace(replacement),
                                 atom->rhs.replace(replacement));
      if (factor.asAtom())
        factor = replacement(factor).value_or(factor);
      value = value * factor;
    }
    sum = sum + value;
  }
  return sum;
}

int64_t Dim::evaluate(function_ref<int64_t(StringRef)> valueOf) const {
  return replace([&](Dim atom) { return Dim(valueOf(atom.asAtom()->name)); })
      .getConstantTerm();
}

void Dim::collectSymbols(SmallVectorImpl<StringRef> &names) const {
  for (const DimTerm &term : getTerms())
    for (const DimAtom *atom : term.factors) {
      if (atom->kind == Kind::Symbol && !llvm::is_contained(names, atom->name))
        names.push_back(atom->name);
      atom->lhs.collectSymbols(names);
      atom->rhs.collectSymbols(names);
    }
}
