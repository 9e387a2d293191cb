//===- SimplifyViews.cpp - Rewrites of views ------------------------------===//
//
// Broadcasts move down the graph, so that work is done on the smaller tensor
// and each broadcast ends up beside the op that reads it.
//
//===----------------------------------------------------------------------===//

#include "Kiln/IR/Constants.h"
#include "Kiln/Transforms/Patterns.h"
#include "Kiln/Transforms/Rewriting.h"

using namespace kiln;
using mlir::PatternRewriter;

static LogicalResult replaceWithBroadcast(PatternRewriter &rewriter,
                                          Operation *op, Value input,
                                          ArrayRef<int64_t> axes) {
  rewriter.replaceOpWithNewOp<BroadcastOp>(op, input,
                                           getShape(op->getResult(0)), axes);
  return success();
}

/// A splat or broadcast with only the axes `kept`. It repeats along the others.
static Value keepAxes(OpBuilder &builder, Value value, ArrayRef<int64_t> kept) {
  Shape shape = takeAxes(getShape(value), kept);
  if (std::optional<Tensor> scalar = getSplatValue(value))
    return createSplat(builder, value.getLoc(), shape, *scalar);
  auto broadcast = value.getDefiningOp<BroadcastOp>();
  Axes axes;
  for (auto [position, axis] : llvm::enumerate(kept))
    if (llvm::is_contained(broadcast.getAxes(), axis))
      axes.push_back(int64_t(position));
  return BroadcastOp::create(builder, value.getLoc(), broadcast.getInput(),
                             shape, axes);
}

static LogicalResult transposeOfUnitAxes(TransposeOp op,
                                         PatternRewriter &rewriter) {
  if (movesData(getShape(op.getInput()), op.getPermutation()))
    return failure();
  rewriter.replaceOpWithNewOp<ReshapeOp>(op, op.getType(), op.getInput());
  return success();
}

static LogicalResult transposeOfBroadcast(TransposeOp op,
                                          PatternRewriter &rewriter) {
  auto broadcast = op.getInput().getDefiningOp<BroadcastOp>();
  if (!broadcast)
    return failure();
  Axes kept = getOtherAxes(broadcast.getAxes(), op.getType().getRank());
  Axes axes, permutation;
  for (auto [axis, source] : llvm::enumerate(op.getPermutation())) {
    if (auto *found = llvm::find(kept, source); found != kept.end())
      permutation.push_back(found - kept.begin());
    else
      axes.push_back(int64_t(axis));
  }
  Value input = TransposeOp::create(rewriter, op.getLoc(), broadcast.getInput(),
                                    permutation);
  return replaceWithBroadcast(rewriter, op, input, axes);
}

static LogicalResult reshapeOfBroadcast(ReshapeOp op,
                                        PatternRewriter &rewriter) {
  auto broadcast = op.getInput().getDefiningOp<BroadcastOp>();
  ArrayRef<Dim> shape = op.getType().getShape();
  std::optional<Axes> axes =
      broadcast ? getReshapedBroadcastAxes(broadcast, shape) : std::nullopt;
  if (!axes)
    return failure();
  Value input = ReshapeOp::create(
      rewriter, op.getLoc(), broadcast.getInput(),
      takeAxes(shape, getOtherAxes(*axes, std::ssize(shape))));
  return replaceWithBroadcast(rewriter, op, input, *axes);
}

static LogicalResult sliceOfBroadcast(SliceOp op, PatternRewriter &rewriter) {
  auto broadcast = op.getInput().getDefiningOp<BroadcastOp>();
  if (!broadcast)
    return failure();
  Axes kept = getOtherAxes(broadcast.getAxes(), op.getType().getRank());
  Value input = SliceOp::create(rewriter, op.getLoc(), broadcast.getInput(),
                                takeAxes(op.getStarts(), kept),
                                takeAxes(op.getType().getShape(), kept),
                                takeAxes(op.getSteps(), kept));
  return replaceWithBroadcast(rewriter, op, input, broadcast.getAxes());
}

/// Skips a reshape that only adds or drops axes of size 1, where the broadcast
/// can do the same.
static LogicalResult broadcastOfReshape(BroadcastOp op,
                                        PatternRewriter &rewriter) {
  auto reshape = op.getInput().getDefiningOp<ReshapeOp>();
  if (!reshape)
    return failure();
  ArrayRef<Dim> source = getShape(reshape.getInput());
  Axes axes;
  for (auto [axis, size] : llvm::enumerate(op.getType().getShape())) {
    bool isNew = llvm::is_contained(op.getAxes(), int64_t(axis));
    if (!source.empty() && source.front() == size && (!isNew || size == 1))
      source = source.drop_front();
    else if (isNew || size == 1)
      axes.push_back(int64_t(axis));
    else
      return failure();
  }
  if (!source.empty())
    return failure();
  return replaceWithBroadcast(rewriter, op, reshape.getInput(), axes);
}

/// Batches that share a matrix are just more rows to multiply by it.
static LogicalResult dotOfBroadcast(DotOp op, PatternRewriter &rewriter) {
  auto broadcast = op.getRhs().getDefiningOp<BroadcastOp>();
  int64_t shared = op.getBatchRank() - 1;
  if (!broadcast || !llvm::is_contained(broadcast.getAxes(), shared))
    return failure();
  Axes kept = getOtherAxes(shared, broadcast.getType().getRank());
  rewriter.replaceOpWithNewOp<DotOp>(op, op.getLhs(),
                                     keepAxes(rewriter, broadcast, kept));
  return success();
}

/// Keras's attention has (k q')', which is q k' with one transpose less.
static LogicalResult transposeOfBatchedDot(TransposeOp op,
                                           PatternRewriter &rewriter) {
  auto dot = op.getInput().getDefiningOp<DotOp>();
  int64_t rank = op.getType().getRank();
  if (!dot || !dot->hasOneUse() || rank < 3 || dot.getBatchRank() != rank - 2)
    return failure();
  Axes swap = getOtherAxes({}, rank);
  std::swap(swap[rank - 2], swap[rank - 1]);
  auto rhs = dot.getRhs().getDefiningOp<TransposeOp>();
  if (op.getPermutation() != ArrayRef(swap) || !rhs ||
      rhs.getPermutation()[rank - 2] != rank - 1)
    return failure();
  Value first = TransposeOp::create(rewriter, rhs.getLoc(), rhs, swap);
  Value second = TransposeOp::create(rewriter, op.getLoc(), dot.getLhs(), swap);
  rewriter.replaceOp(op, DotOp::create(rewriter, dot.getLoc(), first, second));
  return success();
}

/// TensorFlow flattens the rows of a product, and restores them afterwards. A
/// dot needs neither, and the second would cut it off from its epilogue.
static LogicalResult reshapeOfFlattenedDot(ReshapeOp op,
                                           PatternRewriter &rewriter) {
  auto dot = op.getInput().getDefiningOp<DotOp>();
  if (!dot || dot.getBatchRank() != 0 || !dot->hasOneUse())
    return failure();
  auto flatten = dot.getLhs().getDefiningOp<ReshapeOp>();
  ArrayRef<Dim> to = op.getType().getShape();
  if (!flatten || to.empty() || to.back() != getShape(dot).back())
    return failure();
  Shape rows(to);
  rows.back() = getShape(flatten).back();
  if (getShape(flatten.getInput()) != ArrayRef(rows))
    return failure();
  rewriter.replaceOp(op, DotOp::create(rewriter, dot.getLoc(),
                                       flatten.getInput(), dot.getRhs()));
  return success();
}

/// A slice that lies within one input of a concat is a slice of that input.
static LogicalResult sliceInputs(ConcatOp concat, ArrayRef<SliceOp> slices,
                                 PatternRewriter &rewriter) {
  int64_t axis = concat.getAxis();
  Shape ends;
  for (Value input : concat.getInputs())
    ends.push_back((ends.empty() ? 0 : ends.back()) + getShape(input)[axis]);
  bool changed = false;
  for (SliceOp op : slices) {
    Shape starts(op.getStarts());
    int64_t step = op.getSteps()[axis];
    Dim low = starts[axis], high = low + (op.getType().getDim(axis) - 1) * step;
    if (step < 0)
      std::swap(low, high);
    const Dim *end = llvm::partition_point(
        ends, [&](Dim other) { return (low - other).isNonNegative(); });
    if (end == ends.end() || !(*end - 1 - high).isNonNegative())
      continue;
    if (end != ends.begin())
      starts[axis] = starts[axis] - *std::prev(end);
    rewriter.setInsertionPoint(op);
    rewriter.replaceOpWithNewOp<SliceOp>(
        op, concat.getInputs()[end - ends.begin()], starts,
        op.getType().getShape(), op.getSteps());
    changed = true;
  }
  return success(changed);
}

/// Adding up so many sizes again for each slice would be quadratic.
static bool isWide(ConcatOp op) { return op.getNumOperands() > 64; }

static LogicalResult sliceOfConcat(SliceOp op, PatternRewriter &rewriter) {
  auto concat = op.getInput().getDefiningOp<ConcatOp>();
  return concat && !isWide(concat) ? sliceInputs(concat, op, rewriter)
                                   : failure();
}

static LogicalResult slicesOfWideConcat(ConcatOp op,
                                        PatternRewriter &rewriter) {
  SmallVector<SliceOp> slices;
  if (isWide(op))
    for (Operation *user : op->getUsers())
      if (auto slice = dyn_cast<SliceOp>(user))
        slices.push_back(slice);
  return slices.empty() ? failure() : sliceInputs(op, slices, rewriter);
}

/// The indices of `op` as a start and a step, if they are evenly spaced.
static std::optional<std::pair<int64_t, int64_t>> getProgression(GatherOp op) {
  if (op.getIndices().getDefiningOp<IotaOp>())
    return {{0, 1}};
  if (op.getIndices().getType().getNumElements() != 1 &&
      getSplatValue(op.getIndices()))
    return std::nullopt;
  std::optional<Tensor> constant = getConstantValue(op.getIndices());
  if (!constant || constant->getNumElements() == 0)
    return std::nullopt;
  ArrayRef<int64_t> indices = constant->getValues<int64_t>();
  if (!llvm::all_of(indices, llvm::isUInt<40>))
    return std::nullopt;
  int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  for (size_t i = 1; i < indices.size(); ++i)
    if (step == 0 || indices[i] - indices[i - 1] != step)
      return std::nullopt;
  return {{indices[0], step}};
}

static LogicalResult gatherOfProgression(GatherOp op,
                                         PatternRewriter &rewriter) {
  auto progression = op.getBatchRank() ? std::nullopt : getProgression(op);
  if (!progression)
    return failure();
  auto [start, step] = *progression;
  int64_t axis = op.getAxis();
  Shape sizes(getShape(op.getInput()));
  Dim count = op.getIndices().getType().getNumElements();
  // A gather clamps its indices, and a slice does not.
  Dim largest = step > 0 ? start + (count - 1) * step : start;
  if (!(sizes[axis] - 1 - largest).isNonNegative())
    return failure();
  Shape starts(sizes.size(), 0);
  Axes steps(sizes.size(), 1);
  starts[axis] = start;
  sizes[axis] = count;
  steps[axis] = step;
  Value slice = SliceOp::create(rewriter, op.getLoc(), op.getInput(), starts,
                                sizes, steps);
  rewriter.replaceOpWithNewOp<ReshapeOp>(op, op.getType(), slice);
  return success();
}

namespace {
/// Computes on the smaller tensors, if all operands repeat along some axes.
struct ElementwiseOfBroadcasts
    : mlir::OpTraitRewritePattern<trait::Elementwise> {
  using OpTraitRewritePattern::OpTraitRewritePattern;

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    Axes common = getCommonRepeatedAxes(op);
    if (common.empty() || llvm::all_of(op->getOperands(), isSplat))
      return failure();
    Value result = op->getResult(0);
    Axes kept = getOtherAxes(common, getRank(result));
    Shape shape = takeAxes(getShape(result), kept);
    SmallVector<Value> operands;
    for (Value operand : op->getOperands())
      operands.push_back(keepAxes(rewriter, operand, kept));
    return replaceWithBroadcast(
        rewriter, op, cloneWith(rewriter, op, operands, shape), common);
  }

  static bool isSplat(Value value) { return getSplatValue(value).has_value(); }
};
} // namespace

void kiln::populateViewPatterns(mlir::RewritePatternSet &patterns) {
  patterns.add(transposeOfBroadcast);
  patterns.add(transposeOfUnitAxes);
  patterns.add(reshapeOfBroadcast);
  patterns.add(sliceOfBroadcast);
  patterns.add(broadcastOfReshape);
  patterns.add(dotOfBroadcast);
  patterns.add(transposeOfBatchedDot);
  patterns.add(reshapeOfFlattenedDot);
  patterns.add(sliceOfConcat);
  patterns.add(slicesOfWideConcat);
  patterns.add(gatherOfProgression);
  patterns.add<ElementwiseOfBroadcasts>(patterns.getContext());
}
