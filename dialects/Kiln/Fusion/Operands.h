//===- Operands.h - Layouts for what contractions read --------------------===//

#ifndef KILN_DIALECTS_KILN_FUSION_OPERANDS_H
#define KILN_DIALECTS_KILN_FUSION_OPERANDS_H

#include "Kiln/IR/Contractions.h"
#include "kiln/Target/Target.h"

namespace kiln {

bool isConstantOperand(Value value);

/// `operand` again, but read from panels of `width` columns, with each
/// `interleave` rows stored column by column.
Value readFromPanels(OpBuilder &builder, Location location, Value operand,
                     int64_t batchRank, int64_t width, int64_t interleave = 1);

bool isDepthwise(ConvOp op);
void packDepthwiseFilter(ConvOp op);

/// Adds zeros at the end of `axis`, up to `size`.
Value extendAxis(OpBuilder &builder, Location location, Value value,
                 int64_t axis, Dim size);

/// Lays out the operands of a `dot` or `conv` whose sums are of type `sum`.
/// They may be narrower than that, and stay so.
void prepareForCPU(Operation *op, DType sum, const Target &target);

/// Lets `dot` read its second operand, which `weights` gives, from panels of
/// words. Returns false if the blocks cannot be whole words.
bool prepareBlockWeights(DotOp dot, DequantizeBlocksOp weights,
                         const Target &target);

/// Replaces `weights` with elementwise ops that run in every call.
void expandBlockWeights(DequantizeBlocksOp weights);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_FUSION_OPERANDS_H
