//===- Quantization.cpp - Tensors of integer levels -----------------------===//

#include "kiln/Builder/Quantization.h"

#include "kiln/Builder/ControlFlow.h"

using namespace kiln;
using namespace kiln::build;

static void expectScale(Expr scale) {
  if (!isFloat(scale.getDType()) || scale.getDType() == DType::F64)
    fail("a scale must be float32, float16 or bfloat16, but has type ",
         scale.getDType());
}

Expr build::quantize(Expr x, Quantization how,
                     std::optional<LevelRange> levels) {
  expectScale(how.scale);
  DType type = how.zeroPoint.getDType();
  if (!isInteger(type) || getByteSize(type) > 2)
    fail("kiln quantizes to integers of up to 16 bits, not to ", type);
  Expr input = convert(x, DType::F32);
  Expr scale = broadcastTo(convert(how.scale, DType::F32), x.getShape());
  Expr zeroPoint = broadcastTo(how.zeroPoint, x.getShape());
  return x.getBuilder().create<QuantizeOp>(input.getValue(), scale.getValue(),
                                           zeroPoint.getValue(), levels);
}

/// The result of `dequantize(quantize(x, a), b)` is about `x / a * b` where it
/// does not saturate, and a constant times `b` where it does.
static Expr passGradient(Expr result, QuantizeOp first, DequantizeOp second) {
  Builder &builder = result.getBuilder();
  Expr x(builder, first.getInput()), a(builder, first.getScale());
  Expr b(builder, second.getScale());
  return withGradient(result, {x, a, b}, [&](Expr dy) {
    auto getNumbers = [&](Value value) {
      return convert(Expr(builder, value), x.getDType());
    };
    LevelRange levels = first.getLevelRange();
    Expr exact = x / a;
    Expr level = apply<RoundOp>(exact) + getNumbers(first.getZeroPoint());
    Expr isInside = equal(level, clamp(level, levels.lowest, levels.highest));
    dy = getNumbers(dy);
    Expr dx = where(isInside, dy * (getNumbers(b) / a), 0);
    Expr steps = getNumbers(first) - getNumbers(second.getZeroPoint());
    return Exprs{dx, where(isInside, -dx * exact, 0),
                 convert(dy * steps, b.getDType())};
  });
}

Expr build::dequantize(Expr levels, Quantization how) {
  DType type = levels.getDType();
  if (!isInteger(type) || (getByteSize(type) > 2 && type != DType::I32))
    fail("a quantized tensor must have integers of up to 16 bits, or int32, "
         "but has type ",
         type);
  if (how.zeroPoint.getDType() != type)
    fail("the zero point has type ", how.zeroPoint.getDType(),
         ", but the quantized tensor has type ", type);
  if (how.scale.getDType() != DType::I32)
    expectScale(how.scale);
  Expr scale = broadcastTo(how.scale, levels.getShape());
  Expr zeroPoint = broadcastTo(how.zeroPoint, levels.getShape());
  Expr result = levels.getBuilder().create<DequantizeOp>(
      levels.getValue(), scale.getValue(), zeroPoint.getValue());
  auto source = levels.getValue().getDefiningOp<QuantizeOp>();
  if (!source || !isFloat(result.getDType()))
    return result;
  return passGradient(result, source,
                      result.getValue().getDefiningOp<DequantizeOp>());
}

/// The largest element of `x` and that of its negation. One reduction finds
/// both for each row, while the row is in the cache.
static Expr getExtents(Expr x) {
  if (x.getRank() == 0)
    x = unsqueeze(x, 0);
  Expr signs = x.getBuilder().constant(
      Tensor::fromValues<float>(DType::F32, {2, 1}, {1, -1}));
  Expr rows = reduce(Combiner::Max, unsqueeze(x, -2) * signs, -1, false);
  return reduce(Combiner::Max, rows, axisRange(0, rows.getRank() - 1), false);
}

Quantization build::chooseQuantization(Expr x) {
  Builder &builder = x.getBuilder();
  Expr extents = builder.create<StopGradientOp>(
      getExtents(convert(x, DType::F32)).getValue());
  auto getExtent = [&](int64_t index) {
    return apply<MaxOp>(squeeze(take(extents, 0, index, 1), 0), 0);
  };
  Expr above = getExtent(0), below = getExtent(1);
  Expr width = above + below;
  Expr scale = where(equal(width, 0), 1, width / 255);
  return {scale, quantize(below, {scale, builder.splat({}, DType::U8, 0)})};
}
