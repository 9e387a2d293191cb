//===- Effort.cpp - What building an entry has cost -----------------------===//

#include "Effort.h"

#include "kiln/Interpreter/Steps.h"

using namespace kiln;
using namespace kiln::build;

const Limit *build::findPassedLimit(ArrayRef<Value> values, double stored) {
  double largest = 0, steps = 0;
  for (Value value : values) {
    largest =
        std::max(largest, double(product(getShape(value)).getConstantTerm()));
    steps += countSteps(value.getDefiningOp(), SymbolValues());
  }
  // A few passes over weights cost little more than reading the file has.
  constexpr double kFreePasses = 4;
  if (largest > std::max(double(limits::kFoldedElements.most), stored))
    return &limits::kFoldedElements;
  if (steps > double(limits::kFoldedSteps.most) + kFreePasses * stored)
    return &limits::kFoldedSteps;
  return nullptr;
}
