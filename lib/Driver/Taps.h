//===- Taps.h - The tensors that --verify looks at ------------------------===//

#ifndef KILN_LIB_DRIVER_TAPS_H
#define KILN_LIB_DRIVER_TAPS_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// A tensor that an entry computes or is given. Taps are numbered in the order
/// of the ops, so alike for each import of one model.
struct Tap {
  /// "node 'x'", "the gradient of node 'x'" or "the input 'x'".
  std::string subject;
  /// The nearest taps that it is computed from.
  SmallVector<size_t, 2> sources;
  /// Whether it is compared, rounded or sorted, so that its last bit can change
  /// a result by much.
  bool isSensitive;
  /// Whether it is quantized, so that a near tie may go to either level.
  bool isQuantized;
};

struct Taps {
  explicit Taps(mlir::func::FuncOp entry);

  /// Passes the tensor of each tap that `isChosen` through a call of a C
  /// function, whose node is the tap's number. Returns the functions' symbols.
  SmallVector<std::string> insert(function_ref<bool(size_t)> isChosen);

  SmallVector<Tap, 0> list;
  /// For each output, a tap that has its elements, unless it is constant.
  SmallVector<std::optional<size_t>> outputs;
  /// The float type with the fewest digits that the entry uses.
  DType coarsest = DType::F64;

private:
  SmallVector<Value> values;
};

} // namespace kiln

#endif // KILN_LIB_DRIVER_TAPS_H
