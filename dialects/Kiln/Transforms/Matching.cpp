//===- Matching.cpp - Recognising the parts of composites -----------------===//

#include "Kiln/Transforms/Matching.h"

#include "llvm/ADT/SmallPtrSet.h"

#include <cmath>

using namespace kiln;
using namespace kiln::matching;

bool matching::isAbout(double constant, double exact, Value like) {
  DType type = getDType(like);
  double tolerance = type == DType::BF16  ? 0x1p-7
                     : type == DType::F16 ? 0x1p-10
                     : type == DType::F32 ? 0x1p-22
                                          : 0x1p-50;
  return std::fabs(constant - exact) <= tolerance * std::fabs(exact);
}

std::pair<Value, double> matching::matchScale(Value value) {
  for (auto [x, factor] : operandsOf<MulOp>(value))
    if (std::optional<double> number = getSplatNumber(factor))
      return {x, *number};
  for (auto [x, divisor] : operandsOf<DivOp>(value))
    if (std::optional<double> number = getSplatNumber(divisor))
      return {x, 1 / *number};
  return {};
}

Value matching::matchBroadcast(Value value, ArrayRef<int64_t> axes) {
  auto op = match<BroadcastOp>(value);
  return op && op.getAxes() == axes ? op.getInput() : Value();
}

Value matching::matchReduce(Value value, Combiner combiner,
                            ArrayRef<int64_t> axes) {
  auto op = match<ReduceOp>(value);
  bool matches = op && op.getCombiner() == combiner && op.getAxes() == axes;
  return matches ? op.getInput() : Value();
}

Quotient matching::matchQuotient(Value value) {
  for (auto [dividend, divisor] : operandsOf<DivOp>(value))
    if (auto broadcast = match<BroadcastOp>(divisor))
      return {dividend, broadcast.getInput(), broadcast.getAxes()};
  for (auto [dividend, factor] : operandsOf<MulOp>(value))
    for (auto [one, divisor] : operandsOf<DivOp>(inputOf<BroadcastOp>(factor)))
      if (getSplatNumber(one) == 1.0)
        return {dividend, divisor, match<BroadcastOp>(factor).getAxes()};
  return {};
}

/// Adds to `ops` those between `inputs` and `value`; false if there is no path.
static bool collectOps(Value value, ArrayRef<Value> inputs,
                       llvm::SmallPtrSetImpl<Operation *> &ops) {
  Operation *op = value.getDefiningOp();
  if (llvm::is_contained(inputs, value) || ops.contains(op))
    return true;
  bool dependsOnInputs = false;
  for (Value operand : op->getOperands())
    dependsOnInputs |= collectOps(operand, inputs, ops);
  if (dependsOnInputs)
    ops.insert(op);
  return dependsOnInputs;
}

bool matching::isSelfContained(Value result, ArrayRef<Value> inputs) {
  llvm::SmallPtrSet<Operation *, 16> ops;
  collectOps(result, inputs, ops);
  return llvm::all_of(ops, [&](Operation *op) {
    return op == result.getDefiningOp() ||
           llvm::all_of(op->getUsers(),
                        [&](Operation *user) { return ops.contains(user); });
  });
}
