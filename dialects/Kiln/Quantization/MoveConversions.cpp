//===- MoveConversions.cpp - Keeping tensors in bytes ---------------------===//
//
// An op that only moves or picks elements gives the same result on their
// levels, and reads a quarter of the memory.
//
//===----------------------------------------------------------------------===//

#include "Kiln/IR/Estimates.h"
#include "Kiln/IR/Retype.h"
#include "Kiln/Quantization/Steps.h"
#include "Kiln/Transforms/Patterns.h"

#include <cmath>

using namespace kiln;
using namespace kiln::quantization;
using mlir::PatternRewriter;

namespace {
/// A scale and a zero point that are constant, and keep the order of levels.
struct Grid {
  float scale;
  double zero;

  double getLevel(double x) const {
    return std::nearbyint(float(x) / scale) + zero;
  }
  bool operator==(const Grid &) const = default;
};
} // namespace

/// That of a `quantize` or `dequantize`.
static std::optional<Grid> getGrid(Operation *op) {
  std::optional<double> scale = getSplatNumber(op->getOperand(1));
  std::optional<double> zero = getSplatNumber(op->getOperand(2));
  if (!scale || !zero || !(*scale >= 0x1p-100 && *scale <= 0x1p100))
    return std::nullopt;
  return Grid{float(*scale), *zero};
}

static bool hasUniformParameters(Operation *op) {
  return llvm::all_of(op->getOperands().drop_front(), isUniform);
}

/// `op`, which has uniform parameters, applied to another tensor.
static Value reapply(Emitter &b, Operation *op, Value input) {
  ArrayRef<Dim> shape = getShape(input);
  Value scale = refill(b, op->getOperand(1), shape);
  Value zeroPoint = refill(b, op->getOperand(2), shape);
  return cloneWith(b, op, {input, scale, zeroPoint}, shape);
}

/// A copy of `op` whose result has the element type of its new first operand.
static Value cloneOn(Emitter &b, Operation *op, ValueRange operands) {
  return cloneAs(b, op, operands, getDType(operands[0]));
}

/// Whether `op` is a max pool with an element of the input in each window.
static bool picksElements(PoolOp op) {
  for (auto [size, taps, dilation, low, high] :
       llvm::zip(getShape(op.getInput()).drop_front(), op.getSizes(),
                 op.getDilations(), op.getLow(), op.getHigh())) {
    int64_t before = low.getBounds().high, after = high.getBounds().high;
    if (std::max(before, after) >= (dilation == 1 ? taps : 1))
      return false;
    // Around an empty axis, the two paddings may make a window between them.
    if (size.getBounds().low < 1 && before + after >= taps)
      return false;
  }
  return op.getCombiner() == Combiner::Max;
}

/// The operand of a `max` or `min` with a number, and that number.
static std::pair<Value, double> matchLimit(Operation *op) {
  if (llvm::isa_and_present<MaxOp, MinOp>(op))
    for (int i : {0, 1})
      if (auto limit = getSplatNumber(op->getOperand(1 - i));
          limit && !std::isnan(*limit))
        return {op->getOperand(i), *limit};
  return {};
}

//===----------------------------------------------------------------------===//
// Down past a dequantize's users
//===----------------------------------------------------------------------===//

static DequantizeOp matchLevels(Value value) {
  auto op = value ? value.getDefiningOp<DequantizeOp>() : nullptr;
  return op && getDType(op.getInput()) != DType::I32 ? op : nullptr;
}

/// The axes of a reshape's input and result along which `parameter` is repeated
/// both before and after it.
static AxisGroup getAxesStillRepeated(ReshapeOp op, Value parameter) {
  Axes repeated = getRepeatedAxes(parameter);
  auto isRepeated = [&](int64_t axis) {
    return llvm::is_contained(repeated, axis);
  };
  AxisGroup still;
  if (auto groups = groupAxes(getShape(parameter), getShape(op)))
    for (const AxisGroup &group : *groups)
      if (llvm::all_of(group.from, isRepeated)) {
        still.from.append(group.from);
        still.to.append(group.to);
      }
  return still;
}

static Value sinkBelowReshape(Emitter &b, ReshapeOp op) {
  DequantizeOp source = matchLevels(op.getInput());
  if (!source)
    return {};
  // A scale for each channel must not become one for each element.
  for (Value parameter : source->getOperands().drop_front())
    if (!isUniform(parameter) && !getRepeatedAxes(parameter).empty() &&
        !getReshapedBroadcastAxes(parameter.getDefiningOp<BroadcastOp>(),
                                  getShape(op)) &&
        (!asConstants(getShape(op)) ||
         getAxesStillRepeated(op, parameter).to.empty()))
      return {};
  ArrayRef<Dim> shape = getShape(op);
  SmallVector<Value> operands = {cloneOn(b, op, source.getInput())};
  for (Value parameter : source->getOperands().drop_front()) {
    if (isUniform(parameter)) {
      operands.push_back(refill(b, parameter, shape));
      continue;
    }
    AxisGroup repeated = getAxesStillRepeated(op, parameter);
    Value stored = ReshapeOp::create(
        b, dropAxes(b, parameter, repeated.from),
        takeAxes(shape, getOtherAxes(repeated.to, std::ssize(shape))));
    operands.push_back(BroadcastOp::create(b, stored, shape, repeated.to));
  }
  return cloneWith(b, source, operands, shape);
}

/// Repeating each element, as upsampling does. A lone `broadcast` is left
/// alone, since kiln-simplify would move the `dequantize` back above it.
static Value sinkBelowRepeat(Emitter &b, ReshapeOp op) {
  auto broadcast = op.getInput().getDefiningOp<BroadcastOp>();
  DequantizeOp source = broadcast ? matchLevels(broadcast.getInput()) : nullptr;
  if (!source || !hasUniformParameters(source) ||
      getReshapedBroadcastAxes(broadcast, getShape(op)))
    return {};
  Value repeated = cloneOn(b, broadcast, source.getInput());
  return reapply(b, source, cloneOn(b, op, repeated));
}

template <typename View>
static Value sinkBelowView(Emitter &b, View op) {
  DequantizeOp source = matchLevels(op.getInput());
  if (!source)
    return {};
  SmallVector<Value> operands;
  for (Value operand : source->getOperands())
    operands.push_back(cloneOn(b, op, operand));
  return cloneWith(b, source, operands, getShape(op));
}

static Value sinkBelowPool(Emitter &b, PoolOp op) {
  DequantizeOp source = matchLevels(op.getInput());
  if (!source || !getGrid(source) || !picksElements(op) ||
      !isFloat(getDType(op)))
    return {};
  return reapply(b, source, cloneOn(b, op, source.getInput()));
}

static Value sinkBelowPad(Emitter &b, PadOp op) {
  DequantizeOp source = matchLevels(op.getInput());
  Axes padded;
  for (auto [axis, low, high] : llvm::enumerate(op.getLow(), op.getHigh()))
    if (low != 0 || high != 0)
      padded.push_back(int64_t(axis));
  if (!source || !isInvariant(source.getScale(), padded) ||
      !isUniform(source.getZeroPoint()) || getSplatNumber(op.getValue()) != 0.0)
    return {};
  ArrayRef<Dim> shape = getShape(op);
  Value fill = refill(b, source.getZeroPoint(), {});
  Value levels = cloneOn(b, op, {source.getInput(), fill});
  Value scale = BroadcastOp::create(b, dropAxes(b, source.getScale(), padded),
                                    shape, padded);
  return cloneWith(b, source, {levels, scale, refill(b, fill, shape)}, shape);
}

static Value sinkBelowConcat(Emitter &b, ConcatOp op) {
  DequantizeOp first = matchLevels(op.getInputs().front());
  SmallVector<Value> parts;
  for (Value input : op.getInputs()) {
    DequantizeOp source = matchLevels(input);
    if (!source || !getGrid(source) || getGrid(source) != getGrid(first) ||
        getDType(source.getInput()) != getDType(first.getInput()))
      return {};
    parts.push_back(source.getInput());
  }
  return reapply(b, first, cloneOn(b, op, parts));
}

/// The elements of `parameter` that go with those that `op` looks up.
static Value gatherParameter(Emitter &b, GatherOp op, Value parameter) {
  if (isUniform(parameter))
    return refill(b, parameter, getShape(op));
  Axes repeated = getRepeatedAxes(parameter), added;
  int64_t axis = op.getAxis(), indexRank = getRank(op.getIndices());
  int64_t storedAxis = axis;
  for (int64_t other : repeated) {
    storedAxis -= other < axis;
    if (other == axis)
      llvm::append_range(added, llvm::seq(axis, axis + indexRank));
    else
      added.push_back(other < axis ? other : other + indexRank - 1);
  }
  Value stored = dropAxes(b, parameter, repeated);
  if (!llvm::is_contained(repeated, axis))
    stored = GatherOp::create(b, stored, op.getIndices(), storedAxis, 0);
  return BroadcastOp::create(b, stored, getShape(op), added);
}

static Value sinkBelowGather(Emitter &b, GatherOp op) {
  DequantizeOp source = matchLevels(op.getInput());
  // An empty axis gives zeros, which are not the zero point.
  if (!source || op.getBatchRank() != 0 ||
      getShape(source)[op.getAxis()].getBounds().low < 1)
    return {};
  Value levels = cloneOn(b, op, {source.getInput(), op.getIndices()});
  Value scale = gatherParameter(b, op, source.getScale());
  Value zeroPoint = gatherParameter(b, op, source.getZeroPoint());
  return cloneWith(b, source, {levels, scale, zeroPoint}, getShape(op));
}

/// A limit that falls on a level, as ReLU's always does.
template <typename Limit>
static Value sinkBelowLimit(Emitter &b, Limit op) {
  auto [x, limit] = matchLimit(op);
  DequantizeOp source = matchLevels(x);
  std::optional<Grid> grid = source ? getGrid(source) : std::nullopt;
  if (!grid || getDType(op) != DType::F32)
    return {};
  Value levels = source.getInput();
  LevelRange all = LevelRange::of(getDType(levels));
  auto getNumber = [&](double at) {
    return float(at - grid->zero) * grid->scale;
  };
  if (std::same_as<Limit, MaxOp> ? limit <= getNumber(double(all.lowest))
                                 : limit >= getNumber(double(all.highest)))
    return x;
  double level = grid->getLevel(limit);
  if (level < double(all.lowest) || level > double(all.highest) ||
      getNumber(level) != limit)
    return {};
  Value bound = createSplat(b, b.getLoc(), getTensorType(levels), level);
  return reapply(b, source, Limit::create(b, levels, bound));
}

//===----------------------------------------------------------------------===//
// Up past what a quantize reads
//===----------------------------------------------------------------------===//

/// `op` of `input`, with a `max` or `min` with `level` applied to its levels.
static Value withLimit(Emitter &b, QuantizeOp op, Value input, bool isMax,
                       int64_t level) {
  LevelRange levels = op.getLevelRange();
  for (int64_t *end : {&levels.lowest, &levels.highest})
    *end = isMax ? std::max(*end, level) : std::min(*end, level);
  return QuantizeOp::create(b, input, op.getScale(), op.getZeroPoint(), levels);
}

template <typename Limit>
static Value absorbLimitAfter(Emitter &b, Limit op) {
  auto [x, level] = matchLimit(op);
  auto source = x ? x.template getDefiningOp<QuantizeOp>() : nullptr;
  if (!source || !source->hasOneUse() || source->getBlock() != op->getBlock())
    return {};
  return withLimit(b, source, source.getInput(), std::same_as<Limit, MaxOp>,
                   int64_t(level));
}

static Value cancelPair(Emitter &, QuantizeOp op) {
  DequantizeOp source = matchLevels(op.getInput());
  if (!source || !getGrid(op) || getGrid(op) != getGrid(source) ||
      op.getLevels() || getDType(source) != DType::F32 ||
      getDType(source.getInput()) != getDType(op))
    return {};
  return source.getInput();
}

/// Whether `op` is a slice that drops little, as a crop does.
static bool isCrop(Operation *op) {
  return isa<SliceOp>(op) && estimateCount(getShape(op->getResult(0))) >
                                 estimateCount(getShape(op->getOperand(0))) / 2;
}

static Value hoistQuantize(Emitter &b, QuantizeOp op) {
  Operation *source = op.getInput().getDefiningOp();
  if (!source || !source->hasOneUse() || source->getBlock() != op->getBlock() ||
      !hasUniformParameters(op))
    return {};
  std::optional<Grid> grid = getGrid(op);
  if (auto [x, limit] = matchLimit(source); x && grid) {
    LevelRange levels = op.getLevelRange();
    double level = std::clamp(grid->getLevel(limit), double(levels.lowest),
                              double(levels.highest));
    return withLimit(b, op, x, isa<MaxOp>(source), int64_t(level));
  }

  // Above a view or a pool, it can join the kernel that computes their operand.
  auto pool = dyn_cast<PoolOp>(source);
  if (isa<ReshapeOp, TransposeOp>(source) || isCrop(source) ||
      (pool && grid && picksElements(pool))) {
    Value x = source->getOperand(0);
    if (!x.hasOneUse() || !x.getDefiningOp())
      return {};
  } else if (!isa<ConcatOp, PadOp>(source)) {
    return {};
  }
  SmallVector<Value> operands;
  for (Value operand : source->getOperands())
    operands.push_back(reapply(b, op, operand));
  b.setLoc(source->getLoc());
  return cloneOn(b, source, operands);
}

namespace {
/// Replaces an op by what a function makes of it, unless that is null.
template <typename Op>
struct Rewrite : mlir::OpRewritePattern<Op> {
  using Function = Value (*)(Emitter &, Op);

  Rewrite(MLIRContext *context, Function function)
      : mlir::OpRewritePattern<Op>(context), function(function) {}

  LogicalResult matchAndRewrite(Op op,
                                PatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), rewriter);
    Value replacement = function(b, op);
    if (replacement)
      rewriter.replaceOp(op, replacement);
    return success(bool(replacement));
  }

  Function function;
};
} // namespace

void quantization::moveConversions(mlir::func::FuncOp function) {
  mlir::RewritePatternSet patterns(function.getContext());
  auto add = [&]<typename... Ops>(Value (*...rewrites)(Emitter &, Ops)) {
    (patterns.add<Rewrite<Ops>>(function.getContext(), rewrites), ...);
  };
  add(sinkBelowReshape, sinkBelowRepeat, sinkBelowView<TransposeOp>,
      sinkBelowView<SliceOp>, sinkBelowPool, sinkBelowPad, sinkBelowConcat,
      sinkBelowGather, sinkBelowLimit<MaxOp>, sinkBelowLimit<MinOp>);
  add(absorbLimitAfter<MaxOp>, absorbLimitAfter<MinOp>, cancelPair,
      hoistQuantize);
  // These keep the parameters in the form of broadcasts.
  populateViewPatterns(patterns);
  applyPatterns(function, std::move(patterns));
}
