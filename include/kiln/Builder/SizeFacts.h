//===- SizeFacts.h - What the checks so far imply -------------------------===//

#ifndef KILN_BUILDER_SIZEFACTS_H
#define KILN_BUILDER_SIZEFACTS_H

#include "kiln/Shape/Dim.h"

#include "llvm/ADT/StringMap.h"

#include <unordered_map>

namespace kiln::build {

/// Relations between sizes that hold once an entry's `require` ops have passed.
class SizeFacts {
public:
  /// Introduces a symbol. Of two equal symbols, the earlier stands for both.
  void declare(StringRef symbol);

  void learnEqual(Dim a, Dim b);
  void learnNonNegative(Dim size);

  /// Rewrites each atom of `size` by the facts. Sums and products of sizes
  /// therefore simplify to the sums and products of the simplified sizes.
  Dim simplify(Dim size) const;
  Shape simplify(ArrayRef<Dim> shape) const;

  /// Also rewrites across atoms, where that gives a single division. The result
  /// is equal to `size`, but a tensor needs a reshape to change to it.
  Dim shorten(Dim size) const;

  /// These answer "provably so"; false means only that there is no proof.
  bool isEqual(Dim a, Dim b) const;
  bool isAtMost(Dim a, Dim b) const;

  /// Whichever of two equal sizes is the shorter formula.
  Dim getSimpler(Dim a, Dim b) const;

  /// 1 where `a <= b`, and otherwise 0.
  Dim indicateAtMost(Dim a, Dim b) const;

private:
  struct Hash {
    size_t operator()(Dim size) const { return hash_value(size); }
  };

  Interval getRange(StringRef symbol) const;
  bool proveAtMost(Dim a, Dim b) const;
  std::optional<Dim> simplifyAtom(Dim atom) const;
  std::pair<int64_t, int64_t> getComplexity(Dim size) const;
  void addRule(Dim atom, Dim replacement);

  SmallVector<StringRef> symbols;
  llvm::StringMap<Interval> ranges;
  /// Atoms, each with what replaces it. No replacement has such an atom.
  SmallVector<std::pair<Dim, Dim>> rules;
  /// Sizes that are not negative, beyond what `ranges` can say.
  SmallVector<Dim> nonNegative;
  mutable std::unordered_map<Dim, Dim, Hash> cache;
};

} // namespace kiln::build

#endif // KILN_BUILDER_SIZEFACTS_H
