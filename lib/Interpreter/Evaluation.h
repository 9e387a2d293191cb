//===- Evaluation.h - One op with its operands' values --------------------===//

#ifndef KILN_LIB_INTERPRETER_EVALUATION_H
#define KILN_LIB_INTERPRETER_EVALUATION_H

#include "kiln/Interpreter/Interpreter.h"

#include <numeric>

namespace kiln::interpreter {

using Sizes = SmallVector<int64_t>;

int64_t evaluateDim(Dim dim, const SymbolValues &symbols);
Sizes evaluateDims(ArrayRef<Dim> dims, const SymbolValues &symbols);

/// The number of elements in `shape`.
inline int64_t count(ArrayRef<int64_t> shape) {
  // Unsigned, since sizes that overflow may stand beside a zero.
  return int64_t(std::accumulate(shape.begin(), shape.end(), uint64_t(1),
                                 std::multiplies<uint64_t>()));
}

/// Steps `index` through `shape` in row-major order. False after the last.
inline bool advance(MutableArrayRef<int64_t> index, ArrayRef<int64_t> shape) {
  for (int64_t axis = std::ssize(index) - 1; axis >= 0; --axis) {
    if (++index[axis] < shape[axis])
      return true;
    index[axis] = 0;
  }
  return false;
}

/// An op to evaluate. Its result has at least one element.
struct Evaluation {
  Operation *op;
  ArrayRef<Tensor> operands;
  const SymbolValues &symbols;
  /// The result's type and shape.
  DType type;
  Sizes shape;

  Sizes sizes(ArrayRef<Dim> dims) const { return evaluateDims(dims, symbols); }
};

/// Each evaluates one family of ops, and gives nothing for any other op.
std::optional<Tensor> evaluateElementwise(const Evaluation &e);
std::optional<Tensor> evaluateQuantization(const Evaluation &e);
std::optional<Tensor> evaluateDataOp(const Evaluation &e);
std::optional<Tensor> evaluateReduction(const Evaluation &e);
std::optional<Tensor> evaluateComposite(const Evaluation &e);

Tensor transpose(const Tensor &input, ArrayRef<int64_t> permutation);

/// The permutation that moves `axes` last, and otherwise keeps the order.
Sizes moveAxesLast(ArrayRef<int64_t> axes, int64_t rank);

} // namespace kiln::interpreter

#endif // KILN_LIB_INTERPRETER_EVALUATION_H
