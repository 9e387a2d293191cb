//===- Layers.h - The ops whose precision is worth lowering ---------------===//

#ifndef KILN_DIALECTS_KILN_PRECISION_LAYERS_H
#define KILN_DIALECTS_KILN_PRECISION_LAYERS_H

#include "Kiln/IR/Search.h"

namespace kiln {

inline bool isConstantOrWeight(Value value) {
  return llvm::isa_and_nonnull<ConstantOp, WeightOp>(value.getDefiningOp());
}

/// Whether `op` is a `dot` or `conv` in f32 that sums more than a few products.
/// Shorter sums are no faster in fewer bits, and mostly work on coordinates,
/// such as the positions of a rotary embedding, which need all their digits.
bool isDeepContraction(Operation *op);

/// Whether `op` is a `gather` of rows from a large constant matrix in f32.
bool isEmbedding(Operation *op);

/// Whether all that reads `value` can do with a rounded copy in its place:
/// sums, products, and the contractions that `isLowered` accepts. A result, a
/// difference or a test for equality cannot. A tensor with over a thousand
/// views and copies is not searched to the end, and counts as one that cannot.
bool toleratesRounding(Value value, function_ref<bool(Operation *)> isLowered);

/// The uses that `value` has now.
inline SmallVector<mlir::OpOperand *> listUses(Value value) {
  return llvm::to_vector(llvm::make_pointer_range(value.getUses()));
}

/// Calls `visit` on each of the `uses` of a tensor, with `twin`, its narrower
/// form. If that gives a twin of the user's result, the result's uses are next.
void forEachUse(ArrayRef<mlir::OpOperand *> uses, Value twin,
                function_ref<Value(mlir::OpOperand &, Value)> visit);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_PRECISION_LAYERS_H
