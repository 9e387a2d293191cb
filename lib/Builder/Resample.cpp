//===- Resample.cpp - Resizing and sampling images ------------------------===//
//
// Positions and weights are ordinary ops on an iota. They fold to constants
// where the sizes are fixed, and run with the model where they are open.
//
//===----------------------------------------------------------------------===//

#include "kiln/Builder/Resample.h"

#include "kiln/Builder/Ops.h"
#include "kiln/Builder/SizeLimits.h"

#include <cmath>

using namespace kiln;
using namespace kiln::build;
using Mapping = ResizeOptions::Mapping;
using Rounding = ResizeOptions::Rounding;

/// The weight of a tap at `offset` from the sampled position.
static Expr weigh(Expr offset, Interpolation interpolation, double a) {
  Expr d = apply<AbsOp>(offset);
  if (interpolation == Interpolation::Linear)
    return apply<MaxOp>(1 - d, 0);
  Expr inner = ((a + 2) * d - (a + 3)) * d * d + 1;
  Expr outer = ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
  return where(d <= 1, inner, where(d < 2, outer, 0));
}

/// How many taps on each side of a position have weight.
static int64_t getRadius(Interpolation interpolation) {
  return interpolation == Interpolation::Cubic ? 2 : 1;
}

static Expr accumulate(Expr sum, Expr term) { return sum ? sum + term : term; }

static Expr toIndex(Expr position, Dim size) {
  return clamp(convert(position, DType::I64), 0, size - 1);
}

//===----------------------------------------------------------------------===//
// Resizing
//===----------------------------------------------------------------------===//

/// Where each output lies in the input. This is float32 arithmetic in the order
/// that the frameworks use, since that decides the ties of nearest neighbours.
static Expr mapPositions(const ResizedAxis &axis, Dim size,
                         const ResizeOptions &options) {
  Builder &builder = axis.scale.getBuilder();
  Expr at = convert(iota(builder, axis.size), DType::F32);
  Expr count = convert(builder.size(axis.size), DType::F32);
  auto unscale = [&](Expr position) {
    return options.invertsScale ? position * (size / count)
                                : position / axis.scale;
  };
  switch (options.mapping) {
  case Mapping::HalfPixel:
    return unscale(at + 0.5) - 0.5;
  case Mapping::HalfPixelSymmetric:
    return (1 - count / (axis.scale * size)) * size / 2 + unscale(at + 0.5) -
           0.5;
  case Mapping::PyTorchHalfPixel:
    return where(count > 1, unscale(at + 0.5) - 0.5, 0);
  case Mapping::TFHalfPixel:
    return unscale(at + 0.5);
  case Mapping::AlignCorners:
    if (options.invertsScale)
      return at * ((size - 1) / apply<MaxOp>(count - 1, 1));
    return at * (size - 1) / maximum(axis.size - 1, 1);
  case Mapping::Asymmetric:
    return unscale(at);
  case Mapping::Crop:
    return where(count > 1,
                 axis.begin * (size - 1) + at * (axis.end - axis.begin) *
                                               (size - 1) / (axis.size - 1),
                 0.5 * (axis.begin + axis.end) * (size - 1));
  }
  llvm_unreachable("unknown mapping");
}

static Expr roundPositions(Expr at, Expr scale, Rounding rounding) {
  if (rounding == Rounding::Up)
    return apply<CeilOp>(at);
  Expr below = apply<FloorOp>(at);
  if (rounding == Rounding::Down)
    return below;
  if (rounding == Rounding::UpIfShrinking)
    return where(scale < 1, apply<CeilOp>(at), below);
  Predicate isUp = rounding == Rounding::HalfUp ? Predicate::GE : Predicate::GT;
  return where(compare(isUp, at - below, 0.5), below + 1, below);
}

/// Whether enlarging by a whole `factor` just repeats each element.
static bool repeatsElements(const ResizeOptions &options, int64_t factor) {
  if (options.interpolation != Interpolation::Nearest ||
      options.mapping == Mapping::AlignCorners)
    return false;
  // An inverse that is rounded down can put a position just short of a pixel.
  if (options.mapping == Mapping::Asymmetric && options.invertsScale &&
      double(1 / float(factor)) * double(factor) < 1)
    return false;
  if (options.mapping == Mapping::Asymmetric ||
      options.mapping == Mapping::TFHalfPixel)
    return options.rounding == Rounding::Down ||
           options.rounding == Rounding::UpIfShrinking;
  return options.rounding == Rounding::HalfDown ||
         options.rounding == Rounding::HalfUp;
}

/// The scale, if it is a whole number that the sizes agree with.
static std::optional<int64_t> getWholeScale(const ResizedAxis &axis, Dim size) {
  std::optional<Dim> ratio = axis.size == size ? 1 : exactDiv(axis.size, size);
  if (!ratio || !ratio->isConstant() || *ratio == 0)
    return std::nullopt;
  if (axis.scale &&
      axis.scale.getBuilder().tryGetDims(axis.scale) != Shape{*ratio})
    return std::nullopt;
  return ratio->asConstant();
}

static Expr interpolate(Expr x, const ResizedAxis &axis, Expr at,
                        const ResizeOptions &options) {
  Dim size = x.getDim(axis.axis);
  double shrink = 1;
  if (options.antialias) {
    constexpr double kSmallestScale = 1e-3;
    shrink = std::min(1.0, x.getBuilder()
                               .getConstant(axis.scale, "an antialiased scale")
                               .getAsDouble(0));
    if (std::isnan(shrink) || shrink < kSmallestScale)
      fail("antialiasing cannot shrink an axis more than 1000 times");
  }
  auto radius =
      int64_t(std::ceil(double(getRadius(options.interpolation)) / shrink));
  auto getWeight = [&](Expr position, Expr tap) {
    Expr weight = weigh((position - tap) * shrink, options.interpolation,
                        options.cubicCoefficient);
    return options.excludeOutside ? where((tap >= 0) & (tap < size), weight, 0)
                                  : weight;
  };
  Expr below = apply<FloorOp>(at), total;

  // The taps of a wide filter lie along an axis, rather than have ops each.
  constexpr int64_t kMaxUnrolledRadius = 32;
  if (radius > kMaxUnrolledRadius) {
    Expr offsets = iota(x.getBuilder(), 2 * radius) + (1 - radius);
    Expr taps = unsqueeze(below, 1) + convert(offsets, DType::F32);
    Expr weights = getWeight(unsqueeze(at, 1), taps);
    weights = weights / reduce(Combiner::Add, weights, 1, true);
    weights = unsqueeze(convert(weights, x.getDType()),
                        axisRange(2, x.getRank() + 1 - axis.axis));
    Expr terms = lookUp(x, toIndex(taps, size), axis.axis) * weights;
    return reduce(Combiner::Add, terms, axis.axis + 1, false);
  }

  SmallVector<std::pair<Expr, Expr>> taps;
  for (int64_t offset : llvm::seq_inclusive(1 - radius, radius)) {
    Expr tap = below + offset, weight = getWeight(at, tap);
    total = accumulate(total, weight);
    taps.emplace_back(tap, weight);
  }
  Expr sum;
  for (auto [tap, weight] : taps) {
    if (options.excludeOutside || options.antialias)
      weight = weight / total;
    weight = alongAxis(convert(weight, x.getDType()), axis.axis, x.getRank());
    sum = accumulate(sum, lookUp(x, toIndex(tap, size), axis.axis) * weight);
  }
  return sum;
}

Expr build::resize(Expr x, ArrayRef<ResizedAxis> axes,
                   const ResizeOptions &options) {
  Builder &builder = x.getBuilder();
  DType type = x.getDType();
  bool isNearest = options.interpolation == Interpolation::Nearest;
  bool isCrop = options.mapping == Mapping::Crop;
  if (!isNearest && type != DType::F64)
    x = convert(x, DType::F32);

  Expr isOutside;
  for (ResizedAxis axis : llvm::reverse(axes)) {
    Dim size = x.getDim(axis.axis);
    requireSize(builder, axis.size, "the output's size");
    std::optional<int64_t> factor = getWholeScale(axis, size);
    if (!isCrop && factor &&
        (factor == 1 || repeatsElements(options, *factor))) {
      x = repeat(x, axis.axis, *factor);
      continue;
    }
    builder.requireAtMost(
        minimum(axis.size, 1), size,
        Message("cannot resize an empty axis to ", axis.size));
    if (!axis.scale)
      axis.scale = convert(builder.size(axis.size), DType::F32) / size;
    Expr at = mapPositions(axis, size, options);
    if (int64_t steps = options.stepsPerPixel)
      at = apply<RoundOp>(at * steps) / steps;
    x = isNearest
            ? lookUp(x,
                     toIndex(roundPositions(at, axis.scale, options.rounding),
                             size),
                     axis.axis)
            : interpolate(x, axis, at, options);
    if (isCrop) {
      Expr outside =
          alongAxis((at < 0) | (at > size - 1), axis.axis, x.getRank());
      isOutside = isOutside ? isOutside | outside : outside;
    }
  }
  if (isOutside)
    x = where(isOutside, options.extrapolation, x);
  if (!isNearest && !isFloat(type))
    x = apply<RoundOp>(x);
  return convert(x, type);
}

//===----------------------------------------------------------------------===//
// Sampling at given points
//===----------------------------------------------------------------------===//

/// Brings positions into the image, unless what is outside counts as zero.
static Expr foldIn(Expr at, Dim size, Border border, bool alignCorners) {
  if (border == Border::Zeros)
    return at;
  if (border == Border::Reflect) {
    double mirror = alignCorners ? 0 : -0.5;
    Dim period = maximum(2 * (alignCorners ? size - 1 : size), 1);
    at = apply<RemOp>(apply<AbsOp>(at - mirror), period);
    at = apply<MinOp>(at, period - at) + mirror;
  }
  return clamp(at, 0, size - 1);
}

namespace {
/// One of the pixels that each point reads. The weight may be null.
struct Tap {
  Expr index, weight, isInside;
};
} // namespace

static SmallVector<Tap> getTaps(Expr coordinate, Dim size,
                                Interpolation interpolation, Border border,
                                bool alignCorners) {
  Expr at = alignCorners ? (coordinate + 1) / 2 * (size - 1)
                         : ((coordinate + 1) * size - 1) / 2;
  // A cubic filter folds each tap instead of its centre.
  if (interpolation != Interpolation::Cubic)
    at = foldIn(at, size, border, alignCorners);
  auto makeTap = [&](Expr pixel, Expr weight) {
    pixel = foldIn(pixel, size, border, alignCorners);
    return Tap{toIndex(pixel, size), weight, (pixel >= 0) & (pixel < size)};
  };
  if (interpolation == Interpolation::Nearest)
    return {makeTap(apply<RoundOp>(at), {})};
  SmallVector<Tap> taps;
  Expr below = apply<FloorOp>(at);
  int64_t radius = getRadius(interpolation);
  for (int64_t offset : llvm::seq_inclusive(1 - radius, radius))
    taps.push_back(
        makeTap(below + offset, weigh(at - below - offset, interpolation,
                                      ResizeOptions().cubicCoefficient)));
  return taps;
}

Expr build::gridSample(Expr x, Expr grid, Interpolation interpolation,
                       Border border, bool alignCorners) {
  expectRankAtLeast(x, 3, "the input");
  expectRank(grid, x.getRank(), "the grid");
  int64_t count = x.getRank() - 2;
  if (interpolation != Interpolation::Nearest)
    checkLimit(limits::kSampledAxes, count, "the input has");
  Shape gridShape(grid.getShape());
  gridShape.front() = x.getDim(0);
  gridShape.back() = count;
  grid = conform(grid, gridShape, "the grid");
  DType type = x.getDType();
  if (interpolation != Interpolation::Nearest && !isFloat(type))
    x = convert(x, DType::F64);

  SmallVector<Tap> taps;
  for (int64_t axis : llvm::seq(count)) {
    Dim size = x.getDim(axis + 1);
    Expr coordinate = squeeze(take(grid, -1, count - 1 - axis, 1), {-1});
    SmallVector<Tap> along =
        getTaps(coordinate, size, interpolation, border, alignCorners);
    SmallVector<Tap> combined;
    for (const Tap &a : taps)
      for (const Tap &b : along)
        combined.push_back({a.index * size + b.index,
                            a.weight ? a.weight * b.weight : Expr(),
                            a.isInside & b.isInside});
    taps = axis == 0 ? along : combined;
  }

  Expr pixels = mergeAxes(x, 1, count), sum;
  for (const Tap &tap : taps) {
    Expr value = lookUp(pixels, tap.index, 1, 1);
    if (border == Border::Zeros)
      value = where(unsqueeze(tap.isInside, {-1}), value, 0);
    if (tap.weight)
      value = value * unsqueeze(convert(tap.weight, x.getDType()), {-1});
    sum = accumulate(sum, value);
  }
  return convert(sum, type);
}
