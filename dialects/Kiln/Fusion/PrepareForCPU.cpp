//===- PrepareForCPU.cpp - A contraction's operands on the CPU ------------===//

#include "Kiln/Fusion/FusionPlan.h"
#include "Kiln/Fusion/Operands.h"
#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Padding.h"
#include "Kiln/IR/Retype.h"
#include "kiln/Target/Tiling.h"

using namespace kiln;

/// Below this many steps, finding each tap's address in the image or its
/// padding costs about as much as the tap's arithmetic.
static constexpr int64_t kMinStepsForImplicitPadding = 16;

/// Up to this many rows, packing an operand at run time costs more than it
/// saves.
static constexpr int64_t kMaxRowsUnpacked = 2;

/// Converts `value` to the wider `type` in memory. Other ops that widen it read
/// the result too, so that the narrow tensor need not be stored as well.
static Value widenInMemory(Value value, DType type, Location location,
                           int64_t depth = 0) {
  if (getDType(value) == type)
    return value;
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  Operation *producer = value.getDefiningOp();
  if (llvm::isa_and_nonnull<PadOp, ReshapeOp, SliceOp>(producer) &&
      depth < kMaxViewsPerRead) {
    SmallVector<Value> operands;
    for (Value operand : producer->getOperands())
      operands.push_back(widenInMemory(operand, type, location, depth + 1));
    return cloneAs(builder, producer, operands, type);
  }

  // An earlier contraction may have done this already.
  if (auto done = dyn_cast<ConvertOp>(*builder.getInsertionPoint());
      done && done.getInput() == value && getDType(done) == type &&
      !isConvertedOnLoad(done) && !isOnGPU(done))
    return done;
  Value wide = ConvertOp::create(builder, location, value, type);
  for (Operation *user : llvm::make_early_inc_range(value.getUsers())) {
    if (user == wide.getDefiningOp() || !isa<ConvertOp>(user) ||
        isConvertedOnLoad(user) || isOnGPU(user))
      continue;
    if (getDType(user->getResult(0)) == type)
      user->getResult(0).replaceAllUsesWith(wide);
    else
      user->setOperand(0, wide);
  }
  return wide;
}

/// Gives each of `groups` sums of `op` a multiple of `products` terms.
static void fillSteps(Operation *op, Dim groups, int64_t products) {
  OpBuilder builder(op);
  Location location = op->getLoc();
  Value left = op->getOperand(0), right = op->getOperand(1);
  int64_t axis = getRank(right) - 2;
  Dim depth = getShape(right)[axis];
  if (floorMod(depth, products) == 0)
    return;
  Dim filled = ceilDiv(depth, products) * products;
  op->setOperand(1, extendAxis(builder, location, right, axis, filled));

  auto endWith = [&](Value value, size_t dropped, ArrayRef<Dim> sizes) {
    Shape shape(getShape(value).drop_back(dropped));
    llvm::append_range(shape, sizes);
    return ReshapeOp::create(builder, location, value, shape);
  };
  if (groups != 1)
    left = endWith(left, 1, {groups, depth});
  left = extendAxis(builder, location, left, getRank(left) - 1, filled);
  op->setOperand(0, groups == 1 ? left : endWith(left, 2, groups * filled));
}

/// Makes one `pad` of the two before `op`, if they add the same value or the
/// outer one's does not matter.
static void mergePads(Operation *op, bool anyValueWillDo) {
  auto outer = op->getOperand(0).getDefiningOp<PadOp>();
  auto inner = outer ? outer.getInput().getDefiningOp<PadOp>() : nullptr;
  if (!inner)
    return;
  std::optional<Tensor> first = getSplatValue(inner.getValue()),
                        second = getSplatValue(outer.getValue());
  bool agree = first && second && first->getBytes() == second->getBytes();
  if (!agree && !anyValueWillDo)
    return;
  Shape low, high;
  for (int64_t axis : llvm::seq(getRank(outer))) {
    low.push_back(inner.getLow()[axis] + outer.getLow()[axis]);
    high.push_back(inner.getHigh()[axis] + outer.getHigh()[axis]);
  }
  OpBuilder builder(op);
  op->setOperand(0, PadOp::create(builder, op->getLoc(), inner.getInput(),
                                  inner.getValue(), low, high));
}

static void makePaddingExplicit(ConvOp op) {
  auto isZero = [](Dim amount) { return amount == 0; };
  if (llvm::all_of(op.getLow(), isZero) && llvm::all_of(op.getHigh(), isZero))
    return;
  OpBuilder builder(op);
  Value zero = createSplat(builder, op.getLoc(),
                           op.getInput().getType().withShape({}), 0);
  Window window = op.getWindow();
  op.getInputMutable().assign(
      takePadding(builder, op.getLoc(), op.getInput(), zero, window));
  op.setLow(window.low);
  op.setHigh(window.high);
}

void kiln::prepareForCPU(Operation *op, DType sum, const Target &target) {
  auto conv = dyn_cast<ConvOp>(op);
  if (conv && isDepthwise(conv))
    return packDepthwiseFilter(conv);
  ArrayRef<Dim> result = getShape(op->getResult(0));
  int64_t batchRank = conv ? 1 : cast<DotOp>(op).getBatchRank();
  Dim rows = product(result.drop_front(conv ? 0 : batchRank).drop_back());
  Dim groups = conv ? getShape(conv.getFilter()).front() : 1;
  // One column is a row-wise reduction, which reads both operands as they are.
  if (!conv && result.back() == 1)
    return;
  bool packs = conv || isConstantOperand(op->getOperand(1)) ||
               rows.asConstant().value_or(INT64_MAX) > kMaxRowsUnpacked;

  Step step = packs ? chooseStep(target, getDType(op->getOperand(0)),
                                 getDType(op->getOperand(1)), sum)
                    : Step{sum, 1};
  op->setOperand(0, widenInMemory(op->getOperand(0), step.left, op->getLoc()));
  if (!packs)
    return;
  Value unfilled = op->getOperand(0);
  fillSteps(op, groups, step.products);
  // What fills a step meets weights of zero.
  if (op->getOperand(0) != unfilled)
    mergePads(op, /*anyValueWillDo=*/isInteger(sum));

  ArrayRef<Dim> right = getShape(op->getOperand(1));
  // A tap in the padding reads a run of zeros, whose length must be known.
  if (conv &&
      (!asConstants(right.drop_front().drop_back()) ||
       (groups == 1 && right.drop_back().back().getConstantTerm() <
                           kMinStepsForImplicitPadding * step.products))) {
    makePaddingExplicit(conv);
    mergePads(op, /*anyValueWillDo=*/false);
  }
  int64_t width = chooseTileWidth(target, getByteSize(sum), rows.asConstant(),
                                  right.back().asConstant());
  OpBuilder builder(op);
  op->setOperand(1, readFromPanels(builder, op->getLoc(), op->getOperand(1),
                                   batchRank, width, step.products));
}
