//===- WidenNarrowFloats.cpp - Computing on f16 and bf16 in f32 -----------===//

#include "Kiln/IR/Contractions.h"
#include "Kiln/IR/Retype.h"
#include "Kiln/Transforms/Passes.h"
#include "Kiln/Transforms/Rewriting.h"

namespace kiln {
#define GEN_PASS_DEF_WIDENNARROWFLOATSPASS
#include "Kiln/Transforms/Passes.h.inc"
} // namespace kiln

using namespace kiln;

static bool isNarrow(Value value) { return isNarrowFloat(getDType(value)); }

static bool computes(Operation *op) {
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return scatter.getCombiner().has_value();
  return (isElementwise(op) && !isa<SelectOp>(op)) ||
         op->hasTrait<trait::Composite>() ||
         isa<ReduceOp, CumulateOp, DotOp, ConvOp, PoolOp, ArgSortOp>(op);
}

/// Contractions read narrow operands as they are, and on a GPU attention too.
static bool readsNarrow(Operation *op) {
  return isa<DotOp, ConvOp>(op) || isConvertedOnLoad(op) ||
         (isOnGPU(op) && isWholeAttention(op));
}

static Value widen(OpBuilder &builder, Operation *op) {
  Value result = op->getResult(0);
  if (!computes(op) || readsNarrow(op) ||
      (!isNarrow(result) && llvm::none_of(op->getOperands(), isNarrow)))
    return {};
  auto convert = [&](Value value, DType type) -> Value {
    if (getDType(value) == type)
      return value;
    return ConvertOp::create(builder, op->getLoc(), value, type);
  };
  if (isa<ConvertOp>(op))
    return convert(convert(op->getOperand(0), DType::F32), getDType(result));

  SmallVector<Value> operands;
  for (Value operand : op->getOperands())
    operands.push_back(isNarrow(operand) ? convert(operand, DType::F32)
                                         : operand);
  Value wide = cloneAs(builder, op, operands,
                       isNarrow(result) ? DType::F32 : getDType(result));
  return convert(wide, getDType(result));
}

namespace {
struct WidenNarrowFloatsPass
    : impl::WidenNarrowFloatsPassBase<WidenNarrowFloatsPass> {
  void runOnOperation() override { rewriteEachOp(getOperation(), widen); }
};
} // namespace
