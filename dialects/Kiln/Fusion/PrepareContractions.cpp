//===- PrepareContractions.cpp - Lays out operands ------------------------===//

#include "Kiln/Fusion/Passes.h"
#include "Kiln/Fusion/SplitContractions.h"
#include "Kiln/IR/Constants.h"
#include "Kiln/IR/DeadOps.h"
#include "Kiln/IR/Placement.h"
#include "kiln/Target/Tiling.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace kiln {
#define GEN_PASS_DEF_PREPARECONTRACTIONS
#include "Kiln/Fusion/Passes.h.inc"
} // namespace kiln

using namespace kiln;

/// Below this many channels, finding each tap's address in the image or its
/// padding costs about as much as the tap's arithmetic.
static constexpr int64_t kMinChannelsForImplicitPadding = 16;

/// Up to this many rows, packing an operand at run time costs more than it
/// saves.
static constexpr int64_t kMaxRowsUnpacked = 2;

/// What a GPU's thread copies at once, from an address that is a multiple.
static constexpr int64_t kGPUChunkBytes = 16;

static bool isConstant(Value value) {
  return llvm::isa_and_nonnull<ConstantOp, WeightOp>(value.getDefiningOp()) &&
         asConstants(getShape(value));
}

/// A constant is packed once, however many ops read it. Anything else is packed
/// for each, so that the copy is not kept in between.
static Value pack(OpBuilder &builder, Value operand, int64_t batchRank,
                  int64_t width) {
  if (!isConstant(operand))
    return PackOp::create(builder, builder.getInsertionPoint()->getLoc(),
                          operand, batchRank, width);
  for (Operation *user : operand.getUsers())
    if (auto packed = dyn_cast<PackOp>(user);
        packed && packed.getBatchRank() == batchRank &&
        getShape(packed).back() == width)
      return packed;
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointAfterValue(operand);
  return PackOp::create(builder, operand.getLoc(), operand, batchRank, width);
}

/// Packs the second operand of `op`, whose result has `rows` rows per batch.
static void packOperand(Operation *op, int64_t batchRank, Dim rows,
                        const Target &target) {
  Value operand = op->getOperand(1);
  int64_t width =
      chooseTileWidth(target, getByteSize(getDType(operand)), rows.asConstant(),
                      getShape(operand).back().asConstant());
  OpBuilder builder(op);
  Value packed = pack(builder, operand, batchRank, width);
  op->setOperand(1, UnpackOp::create(builder, op->getLoc(), operand.getType(),
                                     packed, batchRank));
}

static void prepare(DotOp op, const Target &target) {
  Dim rows = product(getShape(op).drop_front(op.getBatchRank()).drop_back());
  // One column is a row-wise reduction, which reads both operands as they are.
  if (getShape(op).back() == 1)
    return;
  if (isConstant(op.getRhs()) ||
      rows.asConstant().value_or(INT64_MAX) > kMaxRowsUnpacked)
    packOperand(op, op.getBatchRank(), rows, target);
}

/// A depthwise kernel's vectors run along the groups, so those are stored last,
/// as a single panel.
static void packDepthwiseFilter(ConvOp op) {
  Value filter = op.getFilter();
  std::optional<int64_t> groups = getShape(filter).front().asConstant();
  if (groups.value_or(0) == 0)
    return;
  auto groupsLast = llvm::to_vector(llvm::seq<int64_t>(1, getRank(filter)));
  groupsLast.push_back(0);
  OpBuilder builder(op);
  Value moved = TransposeOp::create(builder, op.getLoc(), filter, groupsLast);
  Value packed =
      PackOp::create(builder, op.getLoc(), moved, /*batchRank=*/0, *groups);
  Value unpacked = UnpackOp::create(builder, op.getLoc(), moved.getType(),
                                    packed, /*batchRank=*/0);
  op.getFilterMutable().assign(
      TransposeOp::create(builder, op.getLoc(), unpacked,
                          mlir::invertPermutationVector(groupsLast)));
}

static void makePaddingExplicit(ConvOp op) {
  auto isZero = [](Dim amount) { return amount == 0; };
  if (llvm::all_of(op.getLow(), isZero) && llvm::all_of(op.getHigh(), isZero))
    return;
  auto onAllAxes = [](ArrayRef<Dim> spatial) {
    Shape amounts(spatial.size() + 2);
    llvm::copy(spatial, amounts.begin() + 1);
    return amounts;
  };
  OpBuilder builder(op);
  Value zero = createSplat(builder, op.getLoc(), op.getType().withShape({}), 0);
  op.getInputMutable().assign(PadOp::create(builder, op.getLoc(), op.getInput(),
                                            zero, onAllAxes(op.getLow()),
                                            onAllAxes(op.getHigh())));
  Shape none(op.getLow().size());
  op.setLow(none);
  op.setHigh(none);
}

static bool isDepthwise(ConvOp op) {
  ArrayRef<Dim> filter = getShape(op.getFilter());
  return product(filter.take_back(2)) == 1 && filter.front() != 1;
}

static void prepare(ConvOp op, const Target &target) {
  ArrayRef<Dim> filter = getShape(op.getFilter());
  Dim channels = filter.drop_back().back();
  if (isDepthwise(op))
    return packDepthwiseFilter(op);
  // A tap in the padding reads a run of zeros, whose length must be known.
  if (!asConstants(filter.drop_front().drop_back()) ||
      (filter.front() == 1 &&
       channels.getConstantTerm() < kMinChannelsForImplicitPadding))
    makePaddingExplicit(op);
  packOperand(op, /*batchRank=*/1, product(getShape(op).drop_back()), target);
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
  Value packed = pack(builder, weights, /*batchRank=*/0, width);
  op->setOperand(1, UnpackOp::create(builder, op->getLoc(), weights.getType(),
                                     packed, /*batchRank=*/0));
}

static void prepareForGPU(Operation *op) {
  // Products of narrow floats are exact in f32, wherever they are widened.
  auto lhs = op->getOperand(0).getDefiningOp<ConvertOp>();
  auto rhs = op->getOperand(1).getDefiningOp<ConvertOp>();
  if (lhs && rhs && getDType(lhs) == DType::F32 &&
      isNarrowFloat(getDType(lhs.getInput())) &&
      getDType(lhs.getInput()) == getDType(rhs.getInput()))
    op->setOperands({lhs.getInput(), rhs.getInput()});

  if (isConstant(op->getOperand(1))) {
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

namespace {
struct PrepareContractions
    : impl::PrepareContractionsBase<PrepareContractions> {
  using Base::Base;

  void runOnOperation() override {
    Expected<Target> target = Target::get(triple, cpu);
    if (!target) {
      getOperation().emitError(llvm::toString(target.takeError()));
      return signalPassFailure();
    }
    getOperation().walk([&](Operation *op) {
      if (!isa<DotOp, ConvOp>(op) || !isFloat(getDType(op->getResult(0))))
        return;
      if (isOnGPU(op))
        prepareForGPU(op);
      else if (auto dot = dyn_cast<DotOp>(op))
        prepare(dot, *target);
      else
        prepare(cast<ConvOp>(op), *target);
    });
    eraseDeadOps(getOperation());
  }
};
} // namespace
