//===- Dim.h - Symbolic sizes ---------------------------------------------===//

#ifndef KILN_SHAPE_DIM_H
#define KILN_SHAPE_DIM_H

#include "kiln/Support/LLVM.h"

#include "llvm/ADT/Hashing.h"

#include <optional>
#include <string>

namespace kiln {

struct DimAtom;
struct DimTerm;

/// The values that a size can take, both ends included. An end that is the
/// smallest or largest int64_t stands for no bound.
struct Interval {
  int64_t low;
  int64_t high;
};

/// The largest value of a symbol. Slicing relies on there being one, to see
/// that an end such as INT64_MAX is past every size.
inline constexpr int64_t kMaxSymbolValue = int64_t(1) << 40;

/// An integer that may depend on a model's open dimensions: a polynomial in
/// canonical form over symbols, floor divisions, minima and maxima. Sizes that
/// compare equal are equal for all values of the symbols; the converse holds
/// for polynomials. Symbols are never negative. Coefficients wrap on overflow.
///
/// The terms are interned for the life of the process, so a Dim is cheap to
/// copy and compare.
class Dim {
public:
  Dim(int64_t constant = 0) : constant(constant) {}
  static Dim symbol(StringRef name);

  bool isConstant() const { return !terms; }
  std::optional<int64_t> asConstant() const {
    return terms ? std::nullopt : std::optional(constant);
  }

  /// The atom, if that is all this is.
  const DimAtom *asAtom() const;
  /// The name, if this is just a symbol.
  std::optional<StringRef> asSymbol() const;

  /// The value is the constant term plus the sum of the others.
  int64_t getConstantTerm() const { return constant; }
  ArrayRef<DimTerm> getTerms() const;

  /// Appends the symbols used, unless `names` has them already.
  void collectSymbols(SmallVectorImpl<StringRef> &names) const;

  /// Replaces each atom (a symbol, division, minimum or maximum) for which
  /// `replacement` gives a size, innermost first, and simplifies.
  Dim replace(function_ref<std::optional<Dim>(Dim atom)> replacement) const;

  int64_t evaluate(function_ref<int64_t(StringRef symbol)> valueOf) const;

  /// Bounds the value, given narrower ranges for the symbols if there are any.
  using SymbolRanges = function_ref<Interval(StringRef symbol)>;
  Interval getBounds(SymbolRanges ranges = nullptr) const;

  /// Whether the value is provably not negative.
  bool isNonNegative(SymbolRanges ranges = nullptr) const;

  /// Prints "4*seq + floordiv(n, 2)", with symbols quoted where they must be.
  void print(raw_ostream &os) const;
  std::string str() const;

  friend bool operator==(Dim, Dim) = default;
  friend llvm::hash_code hash_value(Dim dim) {
    return llvm::hash_combine(dim.terms, dim.constant);
  }

  /// The sum of `terms`, in any order, and `constant`.
  static Dim fromTerms(SmallVector<DimTerm, 2> terms, int64_t constant);
  static Dim fromAtom(const DimAtom *atom);

private:
  const SmallVector<DimTerm, 2> *terms = nullptr;
  int64_t constant;
};

struct DimAtom {
  enum class Kind : uint8_t { Symbol, FloorDiv, Min, Max };
  Kind kind;
  std::string name;
  Dim lhs, rhs;
};

struct DimTerm {
  int64_t coefficient;
  SmallVector<const DimAtom *, 2> factors;
};

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator-(Dim a);
Dim operator*(Dim a, Dim b);

/// Division by zero gives zero.
Dim floorDiv(Dim a, Dim b);
Dim ceilDiv(Dim a, Dim b);
Dim floorMod(Dim a, Dim b);
Dim minimum(Dim a, Dim b);
Dim maximum(Dim a, Dim b);

/// The polynomial q with q * b == a, if there is one.
std::optional<Dim> exactDiv(Dim a, Dim b);

inline raw_ostream &operator<<(raw_ostream &os, Dim dim) {
  dim.print(os);
  return os;
}

using Shape = SmallVector<Dim, 4>;

Dim product(ArrayRef<Dim> dims);

/// The sizes as numbers, if all are constant.
std::optional<SmallVector<int64_t>> asConstants(ArrayRef<Dim> dims);

/// "[batch, 4*seq]".
std::string toString(ArrayRef<Dim> dims);

} // namespace kiln

#endif // KILN_SHAPE_DIM_H
