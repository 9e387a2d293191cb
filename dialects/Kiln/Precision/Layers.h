//===- Layers.h - The ops whose precision is worth lowering ---------------===//

#ifndef KILN_DIALECTS_KILN_PRECISION_LAYERS_H
#define KILN_DIALECTS_KILN_PRECISION_LAYERS_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// The tensor that `value` is a view of, or else `value`.
Value skipViews(Value value);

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
/// difference or a test for equality cannot.
bool toleratesRounding(Value value, function_ref<bool(Operation *)> isLowered);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_PRECISION_LAYERS_H
