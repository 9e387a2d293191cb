//===- Masks.h - The infinities that a model means to have ----------------===//

#ifndef KILN_DIALECTS_KILN_DEBUG_MASKS_H
#define KILN_DIALECTS_KILN_DEBUG_MASKS_H

#include "Kiln/IR/KilnOps.h"

#include "llvm/ADT/DenseSet.h"

namespace kiln {

/// What is remarkable among the numbers of a stored tensor.
struct Extremes {
  explicit Extremes(const Tensor &value);

  /// The positions of the first of each.
  std::optional<int64_t> nan, infinity;
  bool hasPlusInfinity = false;
  /// The least finite number of some type, which masks use in place of -inf.
  bool hasLowest = false;
  /// Whether each element is zero or infinite, and whether all are alike.
  bool isZeroOrInfinite = true, isSplat = false;
};

/// The tensors that are added to the scores of a softmax, or are those scores.
llvm::DenseSet<Value> findSoftmaxFeeds(mlir::func::FuncOp entry);

/// Whether the infinities of the weight `value` make it a mask or a bound.
bool isMaskOrBound(Value value, const Extremes &extremes, bool feedsSoftmax);

/// Whether an infinity in `operand` is a fair reason for one in its op's
/// result.
bool passesInfinity(mlir::OpOperand &operand);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_DEBUG_MASKS_H
