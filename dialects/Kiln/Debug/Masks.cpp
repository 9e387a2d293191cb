//===- Masks.cpp - The infinities that a model means to have --------------===//

#include "Kiln/Debug/Masks.h"

#include "Kiln/Debug/Nodes.h"

#include "llvm/ADT/SetVector.h"

#include <cmath>
#include <limits>

using namespace kiln;

static bool isLowest(double number) {
  constexpr double kLowestF16 = -65504, kLowestBF16 = -0x1.fep127;
  return number == kLowestF16 || number == kLowestBF16 ||
         number == std::numeric_limits<float>::lowest() ||
         number == std::numeric_limits<double>::lowest();
}

Extremes::Extremes(const Tensor &value) : isSplat(value.isSplat()) {
  for (int64_t i : llvm::seq(isSplat ? 1 : value.getNumElements())) {
    double number = value.getAsDouble(i);
    if (std::isnan(number))
      nan = nan.value_or(i);
    else if (std::isinf(number))
      infinity = infinity.value_or(i);
    hasPlusInfinity |= number == HUGE_VAL;
    hasLowest |= isLowest(number);
    isZeroOrInfinite &= number == 0 || std::isinf(number);
  }
}

/// The ops that use `value`, looking through those that `isTransparent`.
static SmallVector<Operation *>
findReaders(Value value, bool (*isTransparent)(Operation *)) {
  llvm::SetVector<Operation *> seen;
  seen.insert_range(value.getUsers());
  SmallVector<Operation *> readers;
  for (size_t i = 0; i < seen.size(); ++i) {
    if (Operation *op = seen[i]; isTransparent(op))
      seen.insert_range(op->getUsers());
    else
      readers.push_back(op);
  }
  return readers;
}

bool kiln::feedsSoftmax(Value value) {
  auto keepsMask = [](Operation *op) {
    return onlyMovesElements(op) || isa<AddOp, ConvertOp>(op);
  };
  // A softmax that is spelled out begins with the maximum of its scores.
  return llvm::any_of(findReaders(value, keepsMask), [](Operation *op) {
    auto reduce = dyn_cast<ReduceOp>(op);
    return isa<SoftmaxOp, LogSoftmaxOp, AttentionOp>(op) ||
           (reduce && reduce.getCombiner() == Combiner::Max);
  });
}

bool kiln::isMaskOrBound(Value value, const Extremes &extremes) {
  return extremes.isSplat ||
         (!extremes.hasPlusInfinity &&
          (extremes.isZeroOrInfinite || feedsSoftmax(value))) ||
         llvm::all_of(findReaders(value, isView),
                      llvm::IsaPred<MaxOp, MinOp, CompareOp>);
}

bool kiln::passesInfinity(mlir::OpOperand &operand) {
  Operation *op = operand.getOwner();
  if (isa<DivOp>(op))
    return operand.getOperandNumber() == 0;
  return !isa<ExpOp, Expm1Op, SigmoidOp, TanhOp, SoftmaxOp, AttentionOp, DotOp,
              ConvOp>(op);
}
