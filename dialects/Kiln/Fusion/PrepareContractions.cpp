//===- PrepareContractions.cpp - Lays out operands ------------------------===//

#include "Kiln/Fusion/FusionPlan.h"
#include "Kiln/Fusion/Operands.h"
#include "Kiln/Fusion/Passes.h"
#include "Kiln/Fusion/SplitContractions.h"
#include "Kiln/IR/DeadOps.h"
#include "Kiln/IR/Retype.h"
#include "kiln/Support/Diagnose.h"

namespace kiln {
#define GEN_PASS_DEF_PREPARECONTRACTIONS
#include "Kiln/Fusion/Passes.h.inc"
} // namespace kiln

using namespace kiln;

/// What a GPU's thread copies at once, from an address that is a multiple.
static constexpr int64_t kGPUChunkBytes = 16;

/// Whether products of `narrow` are exact in `sum`, wherever they are widened.
static bool isNarrowFormOf(DType narrow, DType sum) {
  return sum == DType::F32 ? isNarrowFloat(narrow)
                           : sum == DType::I32 &&
                                 (narrow == DType::I8 || narrow == DType::U8);
}

/// The narrow tensor that `operand` is widened from, or else `operand`.
static Value findNarrow(OpBuilder &builder, Value operand) {
  SmallVector<Operation *> views;
  Value source = operand;
  for (; isView(source.getDefiningOp()) && std::ssize(views) < kMaxViewsPerRead;
       source = views.back()->getOperand(0))
    views.push_back(source.getDefiningOp());
  auto convert = source.getDefiningOp<ConvertOp>();
  if (!convert ||
      !isNarrowFormOf(getDType(convert.getInput()), getDType(operand)))
    return operand;
  Value narrow = convert.getInput();
  for (Operation *view : llvm::reverse(views))
    narrow = cloneAs(builder, view, narrow, getDType(narrow));
  return narrow;
}

/// Pads the rows of constant weights, as a single panel, so that each starts
/// where a GPU can copy it in whole chunks.
static void alignWeights(Operation *op) {
  Value weights = op->getOperand(1);
  int64_t columns = getShape(weights).back().getConstantTerm();
  int64_t width = int64_t(
      llvm::alignTo(columns, kGPUChunkBytes / getByteSize(getDType(weights))));
  if (columns <= 1 || width == columns)
    return;
  OpBuilder builder(op);
  op->setOperand(1, readFromPanels(builder, op->getLoc(), weights,
                                   /*batchRank=*/0, width));
}

static void prepareFloatsForGPU(Operation *op) {
  if (isConstantOperand(op->getOperand(1))) {
    auto conv = dyn_cast<ConvOp>(op);
    if (conv && isDepthwise(conv))
      packDepthwiseFilter(conv);
    else if (!conv || getShape(conv.getFilter()).front() == 1)
      alignWeights(op);
  }
  OpBuilder builder(op);
  Value sum =
      contractInParts(builder, op, op->getOperand(0), op->getOperand(1));
  op->getResult(0).replaceAllUsesWith(builder.createOrFold<ConvertOp>(
      op->getLoc(), sum, getDType(op->getResult(0))));
  op->erase();
}

static DType getSumType(Operation *op) {
  DType type = getDType(op->getResult(0));
  return isNarrowFloat(type) ? DType::F32 : type;
}

/// Gives `op` the narrow forms of its operands, where a kernel can read those.
/// It is then not valid until it has been prepared.
static void narrowOperands(Operation *op) {
  OpBuilder builder(op);
  DType sum = getSumType(op);
  Value lhs = findNarrow(builder, op->getOperand(0));
  Value rhs = findNarrow(builder, op->getOperand(1));
  bool isReadable = isInteger(sum)
                        ? getDType(lhs) != sum && getDType(rhs) != sum
                    : isOnGPU(op) ? getDType(lhs) == getDType(rhs)
                                  : !rhs.getDefiningOp<DequantizeBlocksOp>();
  if (isReadable)
    op->setOperands({lhs, rhs});
}

static void prepare(Operation *op, const Target &target) {
  OpBuilder builder(op);
  Value result = op->getResult(0);
  DType type = getDType(result), sum = getSumType(op);
  if (isInteger(sum) && getDType(op->getOperand(0)) == sum)
    return;
  if (isFloat(sum) && isOnGPU(op))
    return prepareFloatsForGPU(op);
  if (auto weights = op->getOperand(1).getDefiningOp<DequantizeBlocksOp>();
      weights && isa<DotOp>(op) &&
      prepareBlockWeights(cast<DotOp>(op), weights, target))
    return;

  if (!isOnGPU(op))
    prepareForCPU(op, sum, target);
  for (mlir::OpOperand &operand : op->getOpOperands())
    operand.set(widenOnLoad(builder, op->getLoc(), operand.get(), sum));
  if (sum == type)
    return;
  result.setType(getTensorType(result).withDType(sum));
  builder.setInsertionPointAfter(op);
  auto rounded = ConvertOp::create(builder, op->getLoc(), result, type);
  result.replaceAllUsesExcept(rounded, rounded);
}

namespace {
struct PrepareContractions
    : impl::PrepareContractionsBase<PrepareContractions> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Target> target =
        diagnose(getOperation(), Target::get(triple, cpu));
    if (failed(target))
      return signalPassFailure();
    // Other rewrites may have parted a mark from its contraction.
    SmallVector<Operation *> contractions;
    SmallVector<DequantizeBlocksOp> blockWeights;
    getOperation().walk([&](Operation *op) {
      op->removeAttr(kOnLoadAttr);
      if (isa<DotOp, ConvOp>(op))
        contractions.push_back(op);
      else if (auto weights = dyn_cast<DequantizeBlocksOp>(op))
        blockWeights.push_back(weights);
    });
    llvm::for_each(contractions, narrowOperands);
    for (Operation *op : contractions)
      prepare(op, *target);
    for (DequantizeBlocksOp weights : blockWeights)
      if (!weights->use_empty())
        expandBlockWeights(weights);
    eraseDeadOps(getOperation());
  }
};
} // namespace
