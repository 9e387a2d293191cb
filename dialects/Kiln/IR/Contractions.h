//===- Contractions.h - What a GPU's contraction kernels take in ----------===//

#ifndef KILN_DIALECTS_KILN_IR_CONTRACTIONS_H
#define KILN_DIALECTS_KILN_IR_CONTRACTIONS_H

#include "Kiln/IR/KilnOps.h"
#include "Kiln/IR/Placement.h"

namespace kiln {

/// Marks the `convert` that widens an operand of a `dot` or `conv` as it is
/// read. Like a view it is never folded or stored, so memory stays narrow.
inline constexpr llvm::StringLiteral kOnLoadAttr = "on_load";

inline bool isConvertedOnLoad(Operation *op) {
  return llvm::isa_and_nonnull<ConvertOp>(op) && op->hasAttr(kOnLoadAttr);
}

/// A head's results stay in registers, which hold no more than this.
inline constexpr int64_t kMaxHeadSize = 256;

/// Whether `op` is an `attention` that a GPU runs as one kernel.
inline bool isWholeAttention(Operation *op) {
  auto fits = [](Value operand) {
    int64_t size = getShape(operand).back().asConstant().value_or(0);
    return size > 0 && size <= kMaxHeadSize;
  };
  auto attention = dyn_cast<AttentionOp>(op);
  return attention && isOnGPU(op) && getDType(attention) != DType::F64 &&
         fits(attention.getQuery()) && fits(attention.getValue());
}

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_CONTRACTIONS_H
