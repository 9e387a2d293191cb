//===- QuantizationOps.cpp - Quantizing, and pretending to ----------------===//
//
// Which way a value near a half rounds depends on every step before, so the
// arithmetic here is in the order and precision of TensorFlow's CPU kernels.
// A quantized type is the plain integer type of its width. A fake quantizer of
// up to 8 bits passes its rounded numbers through bytes, for integer kernels to
// read.
//
//===----------------------------------------------------------------------===//

#include "Images.h"
#include "Kiln/IR/Constants.h"
#include "kiln/Builder/ControlFlow.h"
#include "kiln/Builder/Quantization.h"

#include <cfloat>
#include <cmath>

namespace kiln::tf {

namespace {
/// The integers that a range of numbers maps to.
struct Levels {
  double lowest, highest;

  double getSteps() const { return highest - lowest; }
};

struct Range {
  Expr low, high;

  Expr contains(Expr x) const {
    Expr isHighEnough = x >= low;
    return isHighEnough & (x <= high);
  }
  Expr limit(Expr x) const { return apply<MaxOp>(apply<MinOp>(x, high), low); }
};
} // namespace

static Levels getLevels(DType type) {
  if (!isInteger(type))
    fail("a quantized type must be an integer, not ", type);
  return {getIdentity(Combiner::Max, type).getAsDouble(0),
          getIdentity(Combiner::Min, type).getAsDouble(0)};
}

/// Inputs `index` and the next, shaped to broadcast with `x`: scalars, or
/// vectors along `axis`.
static Range getRange(Node &node, int64_t index, Expr x,
                      std::optional<int64_t> axis) {
  auto getBound = [&](int64_t at) {
    if (!axis)
      return node.getScalar(at);
    Expr bound = conform(node.input(at), x.getDim(*axis), "the range");
    return alongAxis(bound, *axis, x.getRank());
  };
  return {getBound(index), getBound(index + 1)};
}

static std::optional<int64_t> getAxis(Node &node, Expr x) {
  int64_t axis = node.getInt("axis");
  return axis == -1 ? std::nullopt : std::optional(x.resolveAxis(axis));
}

static Axes getAxesBeside(std::optional<int64_t> axis, Expr x) {
  Axes axes = axisRange(0, x.getRank());
  llvm::erase(axes, axis.value_or(-1));
  return axes;
}

static void checkOrder(const Range &range) {
  range.low.getBuilder().check(
      ~reduceAll(Combiner::Max, range.high < range.low),
      Message("the range's minimum is above its maximum"));
}

//===----------------------------------------------------------------------===//
// Fake quantization
//===----------------------------------------------------------------------===//

/// `whole * step`, for whole numbers that fit in bytes with this zero point.
static Expr scaleAsBytes(Expr whole, Expr step, Expr zeroPoint) {
  Expr one = whole.getBuilder().splat({}, DType::F32, 1);
  return dequantize(quantize(whole, {one, zeroPoint}), {step, zeroPoint});
}

namespace {
/// A range, nudged so that zero is one of its levels.
struct FakeQuantizer {
  /// The tensor to quantize is input `index`, and any bounds follow it.
  FakeQuantizer(Node &node, int64_t index);

  Expr quantize() const;
  /// The straight-through gradients by the input and by any bounds.
  Exprs getGradients(Expr dy) const;

  bool hasOperands, isPerChannel;
  int64_t bits;
  Expr x, step, inverse;
  Range range;
  /// Where both bounds are zero, so is the result, and gradients all pass.
  Expr isUnset;
};
} // namespace

FakeQuantizer::FakeQuantizer(Node &node, int64_t index)
    : hasOperands(node.getOp().contains("Vars")),
      isPerChannel(node.getOp().contains("PerChannel")),
      bits(node.getInt("num_bits")), x(node.input(index)) {
  if (bits < 2 || bits > 16)
    fail("num_bits must be from 2 to 16, but is ", bits);
  Levels levels = {double(node.getFlag("narrow_range")),
                   double((1 << bits) - 1)};
  if (hasOperands) {
    range = getRange(node, index + 1, x,
                     isPerChannel ? std::optional<int64_t>(-1) : std::nullopt);
  } else {
    if (!(node.getFloat("min") < node.getFloat("max")))
      fail("min must be less than max");
    range = {node.getBuilder().splat({}, DType::F32, node.getFloat("min")),
             node.getBuilder().splat({}, DType::F32, node.getFloat("max"))};
  }
  isUnset = equal(range.low, 0);
  isUnset = isUnset & equal(range.high, 0);
  Expr width = range.high - range.low;
  step = width / levels.getSteps();
  inverse = levels.getSteps() / width;
  Expr zero = roundHalfAway(
      clamp(levels.lowest - range.low / step, levels.lowest, levels.highest));
  range = {(levels.lowest - zero) * step, (levels.highest - zero) * step};
}

Expr FakeQuantizer::quantize() const {
  Expr zero = apply<FloorOp>(-range.low * inverse + 0.5);
  Expr shifted = range.limit(x) - range.low;
  Expr level =
      hasOperands && !isPerChannel ? shifted / step : shifted * inverse;
  Expr whole = where(isUnset, 0, apply<FloorOp>(level - zero + 0.5));
  if (bits > 8)
    return whole * step;
  return scaleAsBytes(whole, step, convert(zero, DType::U8));
}

Exprs FakeQuantizer::getGradients(Expr dy) const {
  dy = conform(dy, x.getShape(), "the gradient");
  Exprs gradients = {where(isUnset | range.contains(x), dy, 0)};
  if (!hasOperands)
    return gradients;
  Axes axes = axisRange(0, x.getRank() - isPerChannel);
  for (Expr isBeyond : {x<range.low, x> range.high})
    gradients.push_back(
        reduce(Combiner::Add, where(isBeyond & ~isUnset, dy, 0), axes, false));
  return gradients;
}

TF_IMPORTER(FakeQuant) {
  FakeQuantizer quantizer(node, 0);
  Exprs inputs = node.getInputs();
  return withGradient(quantizer.quantize(), inputs, [&](Expr dy) {
    Exprs gradients = quantizer.getGradients(dy);
    for (auto [gradient, input] : llvm::zip(gradients, inputs))
      gradient = view(gradient, input.getShape());
    return gradients;
  });
}

TF_IMPORTER(FakeQuantGradient) {
  FakeQuantizer quantizer(node, 1);
  return node.setOutputs(quantizer.getGradients(node.input(0)));
}

//===----------------------------------------------------------------------===//
// Symmetric scales
//===----------------------------------------------------------------------===//

/// The scale that takes `bound` to `level`, or the largest float if none does.
static Expr getScaleTo(Expr level, Expr bound) {
  Expr scale = level / bound;
  return where(level * bound > 0, scale,
               bound.getDType() == DType::F64 ? DBL_MAX : double(FLT_MAX));
}

/// The levels of the `bits` that a QuantizeAndDequantize op may be given.
static Range getFakeLevels(Node &node, DType type) {
  Builder &builder = node.getBuilder();
  bool isSigned = node.getFlag("signed_input");
  Expr bits = node.getOp().ends_with("V3")
                  ? convert(node.getScalar(3), DType::I64)
                  : builder.size(node.getInt("num_bits"));
  int64_t limit = isSigned ? 61 : 62;
  builder.check(equal(bits, clamp(bits, 1, limit)),
                Message("num_bits must be from 1 to ", limit, ", but is ",
                        bits.getValue()));
  Expr count = apply<ShlOp>(1, bits - isSigned);
  Expr lowest =
      isSigned ? node.getFlag("narrow_range") - count : builder.size(0);
  return {convert(lowest, type), convert(count - 1, type)};
}

/// The type of bytes that holds all that a QuantizeAndDequantize op rounds to.
/// Unless its range is given, an unsigned one does not limit negative numbers.
static std::optional<DType> findByteType(Node &node, const Range &levels) {
  bool isSigned = node.getFlag("signed_input");
  std::optional<Tensor> high = node.getBuilder().tryGetConstant(levels.high);
  if (!high || high->getDType() != DType::F32 || high->getAsDouble(0) < 1 ||
      high->getAsDouble(0) > (isSigned ? INT8_MAX : UINT8_MAX) ||
      (!isSigned && !node.getFlag("range_given")))
    return std::nullopt;
  return isSigned ? DType::I8 : DType::U8;
}

TF_IMPORTER(QuantizeAndDequantizeV2) {
  Expr x = node.input(0);
  std::optional<int64_t> axis = getAxis(node, x);
  bool isGiven = node.getFlag("range_given");
  Axes others = getAxesBeside(axis, x);
  Range range = isGiven ? getRange(node, 1, x, axis)
                        : Range{reduce(Combiner::Min, x, others, true),
                                reduce(Combiner::Max, x, others, true)};
  if (isGiven)
    checkOrder(range);

  // The bound that needs the smaller scale stays, and the other moves out.
  Range levels = getFakeLevels(node, x.getDType());
  Expr lowScale = getScaleTo(levels.low, range.low);
  Expr highScale = getScaleTo(levels.high, range.high);
  Expr isLow = lowScale < highScale;
  Expr lowStep = range.low / levels.low;
  Expr step = where(isLow, lowStep, range.high / levels.high);
  range = {where(isLow, range.low, levels.low * step),
           where(isLow, levels.high * step, range.high)};

  Expr y = isGiven ? range.limit(x) : x;
  y = y * where(isLow, lowScale, highScale);
  bool roundsUp = !node.getOp().ends_with("V3") &&
                  node.getChoice<bool>("round_mode", {{"HALF_TO_EVEN", false},
                                                      {"HALF_UP", true}});
  y = roundsUp ? apply<FloorOp>(y + 0.5) : apply<RoundOp>(y);
  std::optional<DType> bytes = findByteType(node, levels);
  y = bytes ? scaleAsBytes(y, step, node.getBuilder().splat({}, *bytes, 0))
            : y * step;
  // Only the fourth version masks the gradient, and by its operands even where
  // the range is not taken from those.
  return withGradient(y, x, [&](Expr dy) {
    if (!node.getOp().ends_with("V4"))
      return Exprs{dy};
    return Exprs{where(getRange(node, 1, x, axis).contains(x), dy, 0)};
  });
}

TF_IMPORTER(QuantizeAndDequantizeV4Grad) {
  Expr x = node.input(1);
  Expr dy = conform(node.input(0), x.getShape(), "the gradient");
  for (int64_t index : {1, 2}) {
    ArrayRef<Dim> shape = node.input(index + 1).getShape();
    node.setOutput(index, node.getBuilder().splat(shape, x.getDType(), 0));
  }
  return where(getRange(node, 2, x, getAxis(node, x)).contains(x), dy, 0);
}

//===----------------------------------------------------------------------===//
// Real quantization
//===----------------------------------------------------------------------===//

namespace {
enum class Scheme : uint8_t { MinCombined, MinFirst, Scaled };
} // namespace

static Scheme getScheme(Node &node) {
  return node.getChoice<Scheme>("mode", {{"MIN_COMBINED", Scheme::MinCombined},
                                         {"MIN_FIRST", Scheme::MinFirst},
                                         {"SCALED", Scheme::Scaled}});
}

/// The levels to a unit of `range`, or with `inverse` the size of one level.
static Expr getDensity(const Range &range, Levels levels, bool inverse) {
  Expr width = convert(range.high - range.low, DType::F64);
  return convert(inverse ? width / levels.getSteps()
                         : levels.getSteps() / width,
                 DType::F32);
}

/// Makes a range hold zero, and have some width.
static Range widen(const Range &range, double share) {
  Expr low = apply<MinOp>(range.low, 0), size = apply<AbsOp>(range.low);
  size = apply<MaxOp>(size, apply<AbsOp>(range.high));
  Expr least = low + apply<MaxOp>(size, 1) * share;
  return {low, apply<MaxOp>(apply<MaxOp>(range.high, least), 0)};
}

TF_IMPORTER(QuantizeV2) {
  Builder &builder = node.getBuilder();
  Expr x = node.input(0);
  DType type = node.getType("T");
  Levels levels = getLevels(type);
  std::optional<int64_t> axis = getAxis(node, x);
  Range range = getRange(node, 1, x, axis);
  checkOrder(range);
  range = widen(range, node.getFloat("ensure_minimum_range"));
  bool roundsToEven = node.getChoice<bool>(
      "round_mode", {{"HALF_AWAY_FROM_ZERO", false}, {"HALF_TO_EVEN", true}});

  Scheme scheme = getScheme(node);
  if (scheme == Scheme::Scaled) {
    levels.lowest += node.getFlag("narrow_range");
    Expr lowest = builder.splat({}, DType::F32, levels.lowest);
    Expr highest = builder.splat({}, DType::F32, levels.highest);
    Expr scale = getScaleTo(lowest, range.low);
    scale = apply<MinOp>(scale, getScaleTo(highest, range.high));
    range = {lowest / scale, highest / scale};
    x = range.limit(x) * scale;
    x = roundsToEven ? apply<RoundOp>(x) : roundHalfAway(x);
  } else if (scheme == Scheme::MinCombined) {
    Expr scale = getDensity(range, levels, /*inverse=*/false);
    x = (range.limit(x) - range.low) * scale;
    x = levels.lowest < 0 ? roundHalfAway(x + levels.lowest) : x + 0.5;
  } else {
    Expr scale = getDensity(range, levels, /*inverse=*/false);
    scale = where(equal(range.low, range.high), 0, scale);
    Expr first = roundHalfAway(range.low * scale) - levels.lowest;
    x = roundHalfAway(x * scale) - first;
  }
  for (auto [index, bound] : {std::pair(1, range.low), {2, range.high}})
    node.setOutput(index, axis ? flatten(bound) : bound);
  return convert(x, type);
}

TF_IMPORTER(Dequantize) {
  Expr x = node.input(0);
  Levels levels = getLevels(x.getDType());
  Range range = getRange(node, 1, x, getAxis(node, x));
  x = convert(x, DType::F32);
  Scheme scheme = getScheme(node);
  if (scheme == Scheme::Scaled) {
    Expr step = range.high / levels.highest;
    if (levels.lowest < 0)
      step = apply<MaxOp>(
          range.low / (levels.lowest + node.getFlag("narrow_range")), step);
    x = x * step;
  } else if (scheme == Scheme::MinCombined) {
    Expr step = (range.high - range.low) / levels.getSteps();
    x = (x - levels.lowest) * step + range.low;
  } else {
    Expr step = getDensity(range, levels, /*inverse=*/true);
    Expr first = roundHalfAway(range.low / step) * step;
    first = where(equal(range.low, range.high), range.low, first);
    first = first - step * levels.lowest;
    x = first + x * step;
  }
  return convert(x, node.getType("dtype"));
}

} // namespace kiln::tf
