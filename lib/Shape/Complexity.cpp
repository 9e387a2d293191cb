//===- Complexity.cpp - How large a formula has grown ---------------------===//

#include "kiln/Shape/Complexity.h"

#include "llvm/Support/MathExtras.h"

using namespace kiln;

int64_t kiln::getMagnitude(Dim size) {
  uint64_t sum = llvm::AbsoluteValue(size.getConstantTerm());
  for (const DimTerm &term : size.getTerms())
    sum = llvm::SaturatingAdd(sum, llvm::AbsoluteValue(term.coefficient));
  return int64_t(std::min<uint64_t>(sum, INT64_MAX));
}

int64_t kiln::countTerms(Dim size) {
  return std::max<int64_t>(
      std::ssize(size.getTerms()) + (size.getConstantTerm() != 0), 1);
}

int64_t kiln::countAtoms(Dim size) {
  int64_t count = 0;
  for (const DimTerm &term : size.getTerms())
    for (const DimAtom *factor : term.factors)
      count += 1 + countAtoms(factor->lhs) + countAtoms(factor->rhs);
  return count;
}

bool kiln::mayOverflow(Dim size, Dim::SymbolRanges ranges) {
  auto isOpen = [&](Dim part) {
    Interval bounds = part.getBounds(ranges);
    return bounds.low == INT64_MIN || bounds.high == INT64_MAX;
  };
  for (const DimTerm &term : size.getTerms())
    for (const DimAtom *factor : term.factors)
      if (mayOverflow(factor->lhs, ranges) || mayOverflow(factor->rhs, ranges))
        return true;
  return !size.isConstant() && isOpen(size);
}
