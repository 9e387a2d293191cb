//===- Contractions.h - What contraction kernels take in ------------------===//

#ifndef KILN_DIALECTS_KILN_IR_CONTRACTIONS_H
#define KILN_DIALECTS_KILN_IR_CONTRACTIONS_H

#include "Kiln/IR/BlockWeights.h"
#include "Kiln/IR/Placement.h"

namespace kiln {

/// Marks the `convert` that widens an operand of a `dot` or `conv` as it is
/// read. Like a view it is never folded or stored, so memory stays narrow.
inline constexpr llvm::StringLiteral kOnLoadAttr = "on_load";

inline bool isConvertedOnLoad(Operation *op) {
  return llvm::isa_and_nonnull<ConvertOp>(op) && op->hasAttr(kOnLoadAttr);
}

/// `operand`, or if it is converted on load, what is in memory.
inline Value skipWidening(Value operand) {
  Operation *op = operand.getDefiningOp();
  return isConvertedOnLoad(op) ? op->getOperand(0) : operand;
}

/// Converts `operand` to `type` on load, unless it has that type.
inline Value widenOnLoad(OpBuilder &builder, Location location, Value operand,
                         DType type) {
  if (getDType(operand) == type)
    return operand;
  auto convert = ConvertOp::create(builder, location, operand, type);
  convert->setAttr(kOnLoadAttr, builder.getUnitAttr());
  return convert;
}

/// Whether `op` only describes how a contraction reads its operand, so that it
/// is neither folded nor stored.
inline bool isPartOfLoad(Operation *op) {
  return isConvertedOnLoad(op) || isa<UnpackOp, DequantizeBlocksOp>(op);
}

/// A head's results stay in a GPU's registers, or on the CPU's stack.
inline constexpr int64_t kMaxHeadSize = 256, kMaxHeadSizeOnHost = 128;

/// The CPU gives each query a lane. Fewer are better off as matrix-vector
/// products.
inline constexpr int64_t kMinQueriesOnHost = 8;

/// Whether `op` is an `attention` that runs as one kernel.
inline bool isWholeAttention(Operation *op) {
  auto attention = dyn_cast<AttentionOp>(op);
  if (!attention || getDType(attention) == DType::F64)
    return false;
  auto fits = [&](Value operand) {
    int64_t size = getShape(operand).back().asConstant().value_or(0);
    return size > 0 &&
           size <= (isOnGPU(op) ? kMaxHeadSize : kMaxHeadSizeOnHost);
  };
  Dim queries = getShape(attention).drop_back().back();
  return fits(attention.getQuery()) && fits(attention.getValue()) &&
         (isOnGPU(op) || queries.getBounds().high >= kMinQueriesOnHost);
}

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_CONTRACTIONS_H
