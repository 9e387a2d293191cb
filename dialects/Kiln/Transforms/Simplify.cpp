//===- Simplify.cpp - Algebraic simplification ----------------------------===//

#include "Kiln/IR/Constants.h"
#include "Kiln/Transforms/IdempotentPass.h"
#include "Kiln/Transforms/Passes.h"
#include "Kiln/Transforms/Patterns.h"
#include "Kiln/Transforms/Rewriting.h"
#include "kiln/Interpreter/Interpreter.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <cmath>

namespace kiln {
#define GEN_PASS_DEF_SIMPLIFYPASS
#include "Kiln/Transforms/Passes.h.inc"
} // namespace kiln

using namespace kiln;
using mlir::PatternRewriter;

//===----------------------------------------------------------------------===//
// Empty tensors
//===----------------------------------------------------------------------===//

/// The result of `op`, if it or an operand is empty and that decides it.
static Value simplifyEmpty(OpBuilder &builder, Operation *op) {
  Location location = op->getLoc();
  TensorType type = getTensorType(op->getResult(0));
  auto identity = [&](Combiner combiner) {
    return createSplat(builder, location, type.getShape(),
                       getIdentity(combiner, type.getDType()));
  };
  if (isEmpty(op->getResult(0)))
    return identity(Combiner::Add);
  if (llvm::none_of(op->getOperands(), isEmpty))
    return {};
  if (isa<DotOp, GatherOp>(op) ||
      (isa<ConvOp>(op) && isEmpty(op->getOperand(1))))
    return identity(Combiner::Add);
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return identity(reduce.getCombiner());
  if (auto pool = dyn_cast<PoolOp>(op))
    return identity(pool.getCombiner());
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return scatter.getInput();
  if (auto pad = dyn_cast<PadOp>(op))
    return BroadcastOp::create(builder, location, pad.getValue(),
                               type.getShape(),
                               getOtherAxes({}, type.getRank()));
  if (auto concat = dyn_cast<ConcatOp>(op)) {
    SmallVector<Value> inputs(concat.getInputs());
    llvm::erase_if(inputs, isEmpty);
    return ConcatOp::create(builder, location, inputs, concat.getAxis());
  }
  return {};
}

namespace {
struct OpOnEmptyTensors : mlir::RewritePattern {
  explicit OpOnEmptyTensors(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/2, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!isPlainComputation(op) || isa<ConstantOp>(op))
      return failure();
    Value replacement = simplifyEmpty(rewriter, op);
    if (replacement)
      rewriter.replaceOp(op, replacement);
    return success(bool(replacement));
  }
};
} // namespace

//===----------------------------------------------------------------------===//
// Cheaper ops
//===----------------------------------------------------------------------===//

/// pow(x, 0.5) differs from sqrt(x) in giving 0 for -0, and inf for -inf.
static Value createHalfPower(OpBuilder &builder, Location location, Value x) {
  TensorType type = getTensorType(x);
  Value root =
      AbsOp::create(builder, location, SqrtOp::create(builder, location, x));
  Value lowest = createSplat(builder, location, type, -INFINITY);
  Value isLowest =
      CompareOp::create(builder, location, Predicate::EQ, x, lowest);
  Value highest = createSplat(builder, location, type, INFINITY);
  return SelectOp::create(builder, location, isLowest, highest, root);
}

static LogicalResult powerOfSplat(PowOp op, PatternRewriter &rewriter) {
  std::optional<double> exponent = getSplatNumber(op.getRhs());
  Location location = op.getLoc();
  DType type = op.getType().getDType();
  Value x = op.getLhs(), result;
  if (exponent == 1)
    result = x;
  else if (exponent == 2)
    result = MulOp::create(rewriter, location, x, x);
  else if (exponent == 3 && !isNarrowFloat(type)) // x * x would be rounded.
    result = MulOp::create(rewriter, location,
                           MulOp::create(rewriter, location, x, x), x);
  else if (exponent == -1 && isFloat(type))
    result = DivOp::create(rewriter, location,
                           createSplat(rewriter, location, op.getType(), 1), x);
  else if (exponent == 0.5)
    result = createHalfPower(rewriter, location, x);
  else
    return failure();
  rewriter.replaceOp(op, result);
  return success();
}

static LogicalResult divisionByPowerOfTwo(DivOp op, PatternRewriter &rewriter) {
  std::optional<double> divisor = getSplatNumber(op.getRhs());
  DType type = op.getType().getDType();
  int exponent = 0;
  if (!divisor || !isFloat(type) ||
      std::fabs(std::frexp(*divisor, &exponent)) != 0.5)
    return failure();
  Tensor reciprocal = Tensor::scalar(type, 1 / *divisor);
  if (reciprocal.getAsDouble(0) * *divisor != 1)
    return failure();
  Value factor =
      createSplat(rewriter, op.getLoc(), op.getType().getShape(), reciprocal);
  rewriter.replaceOpWithNewOp<MulOp>(op, op.getLhs(), factor);
  return success();
}

static LogicalResult reductionOfOneElement(ReduceOp op,
                                           PatternRewriter &rewriter) {
  if (product(takeAxes(getShape(op.getInput()), op.getAxes())) != 1)
    return failure();
  rewriter.replaceOpWithNewOp<ReshapeOp>(op, op.getType(), op.getInput());
  return success();
}

/// Merges zeros around the spatial axes into a conv's own padding. A transpose
/// may stand between the two, as it does at a model's input.
static LogicalResult convOfPad(ConvOp op, PatternRewriter &rewriter) {
  auto transpose = op.getInput().getDefiningOp<TransposeOp>();
  auto pad =
      (transpose ? transpose.getInput() : op.getInput()).getDefiningOp<PadOp>();
  if (!pad || getSplatNumber(pad.getValue()) != 0.0)
    return failure();
  Axes order = transpose ? Axes(transpose.getPermutation())
                         : getOtherAxes({}, op.getType().getRank());
  Shape low = takeAxes(pad.getLow(), order);
  Shape high = takeAxes(pad.getHigh(), order);
  for (Dim amount : {low.front(), low.back(), high.front(), high.back()})
    if (amount != 0)
      return failure();
  Window window = op.getWindow();
  for (size_t axis = 0; axis < window.low.size(); ++axis) {
    window.low[axis] = window.low[axis] + low[axis + 1];
    window.high[axis] = window.high[axis] + high[axis + 1];
  }
  Value input =
      TransposeOp::create(rewriter, op.getLoc(), pad.getInput(), order);
  rewriter.replaceOpWithNewOp<ConvOp>(op, input, op.getFilter(), window);
  return success();
}

/// Zeros around the result of a ReLU do not change the largest of a window that
/// has any of that result. Keras pads so before it pools.
static LogicalResult maxPoolOfPaddedRelu(PoolOp op, PatternRewriter &rewriter) {
  auto pad = op.getInput().getDefiningOp<PadOp>();
  auto relu = pad ? pad.getInput().getDefiningOp<MaxOp>() : MaxOp();
  if (op.getCombiner() != Combiner::Max || !relu ||
      getSplatNumber(relu.getRhs()) != 0.0 ||
      getSplatNumber(pad.getValue()) != 0.0)
    return failure();
  Window window = op.getWindow();
  auto low = asConstants(pad.getLow()), high = asConstants(pad.getHigh());
  if (!low || !high || low->front() || low->back() || high->front() ||
      high->back())
    return failure();
  for (auto [axis, taps] : llvm::enumerate(op.getSizes())) {
    int64_t before = (*low)[axis + 1], after = (*high)[axis + 1];
    if (before < 0 || after < 0 || before + after >= taps ||
        window.dilations[axis] != 1 || window.low[axis] != 0 ||
        window.high[axis] != 0)
      return failure();
    window.low[axis] = before;
    window.high[axis] = after;
  }
  rewriter.replaceOpWithNewOp<PoolOp>(op, Combiner::Max, relu.getResult(),
                                      op.getSizes(), window);
  return success();
}

/// Returns whether anything has changed.
static bool tryPatterns(Operation *root, mlir::RewritePatternSet patterns) {
  bool changed = false;
  // Merging constants here would hoist them and drop their locations. IR that
  // has not converged is still right, so that is no failure.
  (void)mlir::applyPatternsGreedily(
      root, std::move(patterns),
      mlir::GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .enableConstantCSE(false)
          .setRegionSimplificationLevel(
              mlir::GreedySimplifyRegionLevel::Disabled),
      &changed);
  return changed;
}

void kiln::applyPatterns(Operation *root, mlir::RewritePatternSet patterns) {
  tryPatterns(root, std::move(patterns));
}

static bool trySimplify(mlir::func::FuncOp function) {
  mlir::RewritePatternSet patterns(function.getContext());
  populateViewPatterns(patterns);
  populateControlFlowPatterns(patterns);
  patterns.add<OpOnEmptyTensors>(function.getContext());
  patterns.add(powerOfSplat);
  patterns.add(divisionByPowerOfTwo);
  patterns.add(reductionOfOneElement);
  patterns.add(convOfPad);
  patterns.add(maxPoolOfPaddedRelu);
  return tryPatterns(function, std::move(patterns));
}

void kiln::simplify(mlir::func::FuncOp function) { trySimplify(function); }

namespace {
struct SimplifyPass : IdempotentPass<impl::SimplifyPassBase<SimplifyPass>> {
  bool rewrite() override {
    bool changed = false;
    for (auto function : getOperation().getOps<mlir::func::FuncOp>())
      changed |= trySimplify(function);
    return changed;
  }
};
} // namespace
