//===- Matching.h - Recognising the parts of composites -------------------===//
//
// Each function takes a null value, and gives null for no match.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_DIALECTS_KILN_TRANSFORMS_MATCHING_H
#define KILN_DIALECTS_KILN_TRANSFORMS_MATCHING_H

#include "Kiln/Transforms/Rewriting.h"

namespace kiln::matching {

using ValuePair = std::pair<Value, Value>;

template <typename Op>
Op match(Value value) {
  return value ? value.getDefiningOp<Op>() : Op();
}

template <typename Op>
Value inputOf(Value value) {
  auto op = match<Op>(value);
  return op ? op.getInput() : Value();
}

/// The operands of a binary op, in each order that means the same.
template <typename Op>
SmallVector<ValuePair, 2> operandsOf(Value value) {
  SmallVector<ValuePair, 2> orders;
  if (auto op = match<Op>(value)) {
    orders.emplace_back(op.getLhs(), op.getRhs());
    if (Op::template hasTrait<mlir::OpTrait::IsCommutative>())
      orders.emplace_back(op.getRhs(), op.getLhs());
  }
  return orders;
}

/// Whether a constant of `like`'s type is `exact`, but for a few roundings.
bool isAbout(double constant, double exact, Value like);

/// `value` as an operand times a splat, or over one.
std::pair<Value, double> matchScale(Value value);

Value matchBroadcast(Value value, ArrayRef<int64_t> axes);
Value matchReduce(Value value, Combiner combiner, ArrayRef<int64_t> axes);

/// `dividend / broadcast(divisor)`, however the division is spelled.
struct Quotient {
  Value dividend, divisor;
  ArrayRef<int64_t> axes;
};
Quotient matchQuotient(Value value);

/// Whether only `result` needs the values between a match's `inputs` and it.
bool isSelfContained(Value result, ArrayRef<Value> inputs);

} // namespace kiln::matching

#endif // KILN_DIALECTS_KILN_TRANSFORMS_MATCHING_H
