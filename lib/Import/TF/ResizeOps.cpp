//===- ResizeOps.cpp - Resizing images, and the gradients of that ---------===//

#include "Images.h"
#include "kiln/Builder/Resample.h"

#include <cfloat>
#include <numbers>

namespace kiln::tf {

/// Every method but nearest neighbours gives float32.
static Expr getFloatImage(Node &node, int64_t index) {
  return convert(Layout(4).toKiln(node.input(index)), DType::F32);
}

static Shape getPlaneSize(Expr x) {
  expectRank(x, 4, "an image");
  return {x.getDim(1), x.getDim(2)};
}

//===----------------------------------------------------------------------===//
// Interpolation
//===----------------------------------------------------------------------===//

static Expr interpolate(Node &node, Expr x, ArrayRef<Dim> size) {
  using Mapping = ResizeOptions::Mapping;
  using Rounding = ResizeOptions::Rounding;
  bool isAligned = node.getFlag("align_corners");
  bool isCentered = node.getFlag("half_pixel_centers");
  if (isAligned && isCentered)
    fail("align_corners and half_pixel_centers cannot both be true");
  ResizeOptions options;
  options.invertsScale = true;
  options.mapping = isAligned    ? Mapping::AlignCorners
                    : isCentered ? Mapping::HalfPixel
                                 : Mapping::Asymmetric;
  if (node.getOp().contains("Nearest")) {
    options.rounding = isAligned ? Rounding::HalfUp : Rounding::Down;
    if (isCentered)
      options.mapping = Mapping::TFHalfPixel;
  } else if (node.getOp().contains("Bilinear")) {
    options.interpolation = Interpolation::Linear;
  } else {
    options.interpolation = Interpolation::Cubic;
    options.cubicCoefficient = isCentered ? -0.5 : -0.75;
    options.excludeOutside = isCentered;
    options.stepsPerPixel = 1024;
  }
  return resize(x, {{1, size[0], {}, {}, {}}, {2, size[1], {}, {}, {}}},
                options);
}

TF_IMPORTER(ResizeBilinear) {
  Expr x = getFloatImage(node, 0);
  return interpolate(node, x, getImageSize(node, 1, "size"));
}

TF_IMPORTER(ResizeNearestNeighbor) {
  Expr x = Layout(4).toKiln(node.input(0));
  return interpolate(node, x, getImageSize(node, 1, "size"));
}

/// The gradient by an image of `size`, of which `resizeTo` made input 0.
static Expr resizeBack(Node &node, ArrayRef<Dim> size,
                       Expr (*resizeTo)(Node &, Expr, ArrayRef<Dim>)) {
  Expr dy = Layout(4).toKiln(node.input(0));
  return backpropagate(
      {dy.getDim(0), size[0], size[1], dy.getDim(3)}, dy,
      [&](Expr x) { return resizeTo(node, x, getPlaneSize(dy)); });
}

TF_IMPORTER(ResizeBilinearGrad) {
  Expr x = node.input(1);
  return convert(resizeBack(node, getPlaneSize(x), interpolate), x.getDType());
}

TF_IMPORTER(ResizeNearestNeighborGrad) {
  return resizeBack(node, getImageSize(node, 1, "size"), interpolate);
}

//===----------------------------------------------------------------------===//
// Filters whose width depends on the scale
//
// Their taps lie along an axis of their own, which may have an open size.
//===----------------------------------------------------------------------===//

/// The f32 numbers 0 to `size - 1`, as a row or as a column.
static Expr count(Builder &builder, Dim size, int64_t rank) {
  return convert(iota(builder, size, 0, rank), DType::F32);
}

/// `pixels` and `weights` are [output, tap].
static Expr sumTaps(Expr x, int64_t axis, Expr pixels, Expr weights) {
  x.getBuilder().requireAtMost(
      1, x.getDim(axis),
      Message("cannot resize the empty image ", x.getShape()));
  Expr taps = lookUp(x, convert(pixels, DType::I64), axis);
  weights = unsqueeze(weights, axisRange(2, taps.getRank() - axis));
  return reduce(Combiner::Add, taps * weights, axis + 1, /*keepDims=*/false);
}

TF_IMPORTER(ResizeArea) {
  Builder &builder = node.getBuilder();
  Expr x = getFloatImage(node, 0);
  Shape size = getImageSize(node, 1, "size");
  for (int64_t axis : {1, 2}) {
    Dim to = size[axis - 1];
    Dim less = node.getFlag("align_corners") ? minimum(to - 1, 1) : 0;
    Dim from = x.getDim(axis) - less;
    Expr width = convert(builder.size(from), DType::F32) / (to - less);
    Expr begin = count(builder, to, 2) * width;
    Expr end = (count(builder, to, 2) + 1) * width;
    Expr first = apply<FloorOp>(begin);
    Expr pixels = first + count(builder, ceilDiv(from, to - less) + 1, 1);
    Expr right = apply<MinOp>(pixels + 1, end);
    Expr overlap = apply<MaxOp>(right - apply<MaxOp>(pixels, begin), 0);
    x = sumTaps(x, axis, pixels, overlap / width);
  }
  return x;
}

namespace {
struct Filter {
  double radius;
  /// The weight at the distance `d`, up to `radius`.
  Expr (*weigh)(Expr d, double radius);
};
} // namespace

static Expr weighLanczos(Expr d, double radius) {
  Expr angle = d * std::numbers::pi;
  Expr wave = apply<SinOp>(angle) * radius;
  Expr damped = wave * apply<SinOp>(angle / radius);
  Expr weight = damped / (angle * angle);
  return where(d <= 1e-3, 1, weight);
}

static Expr weighGaussian(Expr d, double radius) {
  Expr weight = apply<ExpOp>(d * d * (-4.5 / (radius * radius)));
  return where(d < radius, weight, 0);
}

static Expr weighBox(Expr d, double) {
  Expr inside = convert(d < 0.5, DType::F32);
  return where(equal(d, 0.5), 0.5, inside);
}

static Expr weighTriangle(Expr d, double) { return 1 - d; }

/// Mitchell and Netravali's family of cubics.
static Expr weighCubic(Expr d, double b, double c) {
  Expr inner = (d * (2 - 1.5 * b - c) + (2 * b + c - 3)) * d * d + (1 - b / 3);
  Expr outer = ((d * (-b / 6 - c) + (b + 5 * c)) * d - (2 * b + 8 * c)) * d +
               (4 * b / 3 + 4 * c);
  return where(d < 1, inner, outer);
}

static Filter getFilter(Node &node) {
  return node.getChoice<Filter>(
      "kernel_type",
      {{"lanczos1", {1, weighLanczos}},
       {"lanczos3", {3, weighLanczos}},
       {"lanczos5", {5, weighLanczos}},
       {"gaussian", {1.5, weighGaussian}},
       {"box", {1, weighBox}},
       {"triangle", {1, weighTriangle}},
       {"keyscubic", {2, [](Expr d, double) { return weighCubic(d, 0, 0.5); }}},
       {"mitchellcubic",
        {2, [](Expr d, double) { return weighCubic(d, 1. / 3, 1. / 3); }}}});
}

/// A number of taps from 1 to `limit`, which may be known only at run time.
static Dim countTaps(Expr wanted, Dim limit) {
  Builder &builder = wanted.getBuilder();
  wanted = clamp(convert(wanted, DType::I64), 1, INT32_MAX);
  if (std::optional<Tensor> known = builder.tryGetConstant(wanted))
    return minimum(known->getAsInteger(0), limit);
  return builder.bindSize(apply<MinOp>(wanted, limit));
}

static Expr scaleAndTranslate(Node &node, Expr x, ArrayRef<Dim> size) {
  Builder &builder = node.getBuilder();
  Filter filter = getFilter(node);
  Expr scales = conform(node.input(2), Dim(2), "the scale");
  Expr shifts = conform(node.input(3), Dim(2), "the translation");
  builder.check(reduceAll(Combiner::Min, scales > 0),
                Message("the scale must be positive"));
  for (int64_t axis : {1, 2}) {
    auto pick = [&](Expr pair) { return view(take(pair, 0, axis - 1, 1), {}); };
    Dim from = x.getDim(axis);
    Expr step = 1 / pick(scales);
    Expr stretch = node.getFlag("antialias") ? apply<MaxOp>(step, 1)
                                             : builder.splat({}, DType::F32, 1);
    Expr reach = stretch * filter.radius;
    Dim taps = countTaps(apply<CeilOp>(reach) * 2 + 1, from);

    Expr centers = (count(builder, size[axis - 1], 2) + 0.5) * step;
    centers = centers - step * pick(shifts);
    Expr first = clamp(apply<CeilOp>(centers - reach - 0.5), 0, from - 1);
    Expr pixels = first + count(builder, taps, 1);
    Expr offsets = pixels + 0.5 - centers;
    Expr distances = apply<AbsOp>(offsets * (1 / stretch));
    Expr counts = distances <= filter.radius;
    counts = counts & (pixels < from);
    Expr weights = where(counts, filter.weigh(distances, filter.radius), 0);

    Expr total = reduce(Combiner::Add, weights, 1, /*keepDims=*/true);
    Expr isSampled = apply<AbsOp>(total) >= 1000 * double(FLT_MIN);
    isSampled = isSampled & equal(centers, clamp(centers, 0, from));
    weights = where(isSampled, weights / total, 0);
    x = sumTaps(x, axis, pixels, apply<StopGradientOp>(weights));
  }
  return x;
}

TF_IMPORTER(ScaleAndTranslate) {
  Expr x = getFloatImage(node, 0);
  return scaleAndTranslate(node, x, getImageSize(node, 1, "size"));
}

TF_IMPORTER(ScaleAndTranslateGrad) {
  return resizeBack(node, getPlaneSize(node.input(1)), scaleAndTranslate);
}

} // namespace kiln::tf
