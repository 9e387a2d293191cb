//===- Complexity.cpp - How large a formula has grown ---------------------===//

#include "kiln/Shape/Complexity.h"

#include <cmath>

using namespace kiln;

double kiln::getMagnitude(Dim size) {
  double sum = std::fabs(double(size.getConstantTerm()));
  for (const DimTerm &term : size.getTerms())
    sum += std::fabs(double(term.coefficient));
  return sum;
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
