//===- Rewriting.h - Helpers that the passes share ------------------------===//

#ifndef KILN_DIALECTS_KILN_TRANSFORMS_REWRITING_H
#define KILN_DIALECTS_KILN_TRANSFORMS_REWRITING_H

#include "Kiln/IR/DeadOps.h"
#include "Kiln/IR/KilnOps.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

using Axes = SmallVector<int64_t>;

/// The number that fills a splat.
std::optional<double> getSplatNumber(Value value);

/// Whether `value` provably has no elements.
inline bool isEmpty(Value value) {
  return llvm::is_contained(getShape(value), Dim(0));
}

/// The axes below `rank` that are not in `axes`.
Axes getOtherAxes(ArrayRef<int64_t> axes, int64_t rank);

/// The entries of `values` at `axes`.
template <typename Range>
auto takeAxes(const Range &values, ArrayRef<int64_t> axes) {
  SmallVector<std::decay_t<decltype(values[0])>, 4> taken;
  for (int64_t axis : axes)
    taken.push_back(values[axis]);
  return taken;
}

/// A copy of `op` with other operands, and a result of another shape.
Value cloneWith(OpBuilder &builder, Operation *op, ValueRange operands,
                ArrayRef<Dim> shape);

/// The axes along which an operand of an elementwise op is provably repeated:
/// those of a `broadcast`, and all of a splat's.
Axes getRepeatedAxes(Value value);

/// The axes along which all operands of `op` are.
Axes getCommonRepeatedAxes(Operation *op);

/// Axes before and after a reshape that hold the same elements.
struct AxisGroup {
  Axes from, to;
};

/// Cuts a reshape into the smallest such groups, in order, leaving out axes of
/// size 1. Gives nothing unless the shapes provably have as many elements.
std::optional<SmallVector<AxisGroup>> groupAxes(ArrayRef<Dim> from,
                                                ArrayRef<Dim> to);

/// If reshaping `op`'s result to `shape` gives a broadcast too, its new axes.
std::optional<Axes> getReshapedBroadcastAxes(BroadcastOp op,
                                             ArrayRef<Dim> shape);

/// Whether transposing a tensor of `shape` changes the order of its elements.
bool movesData(ArrayRef<Dim> shape, ArrayRef<int64_t> permutation);

/// Erases `root`, which is unused, and then whatever only it needed.
void eraseWithProducers(Operation *root,
                        function_ref<void(Operation *)> onErase = nullptr);

/// Calls `visit` on each plain computation in order, within branches and loops
/// too. It may erase the op and earlier ones.
void forEachComputation(mlir::Region &region,
                        function_ref<void(Operation *)> visit);

/// Calls `rewrite` on each plain computation of each function, with a builder
/// that inserts before it. A value that it returns replaces the op's result.
/// Ops that this leaves unused are erased.
void rewriteEachOp(mlir::ModuleOp module,
                   function_ref<Value(OpBuilder &, Operation *)> rewrite);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_TRANSFORMS_REWRITING_H
