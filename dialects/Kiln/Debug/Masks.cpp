//===- Masks.cpp - The infinities that a model means to have --------------===//

#include "Kiln/Debug/Masks.h"

#include "Kiln/Debug/Nodes.h"

#include "mlir/IR/Iterators.h"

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

/// A softmax that is spelled out begins with the maximum of its scores.
static bool beginsSoftmax(Operation *op) {
  auto reduce = dyn_cast<ReduceOp>(op);
  return isa<SoftmaxOp, LogSoftmaxOp, AttentionOp>(op) ||
         (reduce && reduce.getCombiner() == Combiner::Max);
}

llvm::DenseSet<Value> kiln::findSoftmaxFeeds(mlir::func::FuncOp entry) {
  llvm::DenseSet<Value> feeds;
  entry->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>(
      [&](Operation *op) {
        bool keepsMask = onlyMovesElements(op) || isa<AddOp, ConvertOp>(op);
        if (keepsMask ? feeds.contains(op->getResult(0)) : beginsSoftmax(op))
          feeds.insert_range(op->getOperands());
      });
  return feeds;
}

/// Whether `value` and its views are only compared with.
static bool isBound(Value value) {
  SmallVector<Operation *> readers(value.getUsers());
  while (!readers.empty()) {
    if (Operation *op = readers.pop_back_val(); isView(op))
      llvm::append_range(readers, op->getUsers());
    else if (!isa<MaxOp, MinOp, CompareOp>(op))
      return false;
  }
  return true;
}

bool kiln::isMaskOrBound(Value value, const Extremes &extremes,
                         bool feedsSoftmax) {
  return extremes.isSplat ||
         (!extremes.hasPlusInfinity &&
          (extremes.isZeroOrInfinite || feedsSoftmax)) ||
         isBound(value);
}

bool kiln::passesInfinity(mlir::OpOperand &operand) {
  Operation *op = operand.getOwner();
  if (isa<DivOp>(op))
    return operand.getOperandNumber() == 0;
  return !isa<ExpOp, Expm1Op, SigmoidOp, TanhOp, SoftmaxOp, AttentionOp, DotOp,
              ConvOp>(op);
}
