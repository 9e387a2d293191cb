//===- ImageOps.cpp - Colours, crops and projections ----------------------===//

#include "Images.h"
#include "kiln/Builder/ControlFlow.h"

namespace kiln::tf {

/// The slices along the last axis, which has `count` of them and is kept.
static Exprs splitLast(Expr x, int64_t count) {
  expectRankAtLeast(x, 1, "the operand");
  return split(x, -1, Shape(count, 1));
}

//===----------------------------------------------------------------------===//
// Colours
//===----------------------------------------------------------------------===//

namespace {
/// Colours as a hue in turns, their largest part, and how far the smallest is
/// below that.
struct Colors {
  static Colors fromRGB(Expr rgb);
  Expr toRGB() const;
  Expr getSaturation() const;

  Expr hue, value, chroma;
};
} // namespace

Colors Colors::fromRGB(Expr rgb) {
  Exprs parts = splitLast(rgb, 3);
  Expr red = parts[0], green = parts[1], blue = parts[2];
  Expr value = apply<MaxOp>(apply<MaxOp>(red, green), blue);
  Expr chroma = value - apply<MinOp>(apply<MinOp>(red, green), blue);
  Expr isGray = chroma <= 0;
  Expr unit = 1 / where(isGray, 1, chroma) * (1. / 6);
  Expr hue = unit * (red - green) + 4. / 6;
  for (auto [largest, from, to, start] :
       {std::tuple(green, red, blue, 2. / 6), {red, blue, green, 0.}}) {
    Expr here = unit * (to - from) + start;
    hue = where(equal(largest, value), here, hue);
  }
  hue = hue + convert(hue < 0, hue.getDType());
  return {where(isGray, 0, hue), value, chroma};
}

Expr Colors::toRGB() const {
  auto getDistance = [&](double sixth) {
    return apply<AbsOp>(hue * 6 - sixth);
  };
  Exprs parts = {getDistance(3) - 1, 2 - getDistance(2), 2 - getDistance(4)};
  for (Expr &part : parts)
    part = value - chroma * (1 - clamp(part, 0, 1));
  return concat(parts, -1);
}

Expr Colors::getSaturation() const {
  Expr isLit = value > 0;
  return where(isLit, chroma / where(isLit, value, 1), 0);
}

TF_IMPORTER(RGBToHSV) {
  Colors colors = Colors::fromRGB(node.input(0));
  return concat({colors.hue, colors.getSaturation(), colors.value}, -1);
}

TF_IMPORTER(HSVToRGB) {
  Exprs parts = splitLast(node.input(0), 3);
  return Colors{parts[0], parts[2], parts[1] * parts[2]}.toRGB();
}

TF_IMPORTER(AdjustHue) {
  Colors colors = Colors::fromRGB(node.input(0));
  colors.hue = colors.hue + node.getScalar(1);
  colors.hue = colors.hue - apply<FloorOp>(colors.hue);
  return colors.toRGB();
}

TF_IMPORTER(AdjustSaturation) {
  Colors colors = Colors::fromRGB(node.input(0));
  Expr saturation = colors.getSaturation();
  colors.chroma = clamp(saturation * node.getScalar(1), 0, 1) * colors.value;
  return colors.toRGB();
}

TF_IMPORTER(AdjustContrastv2) {
  Expr x = node.input(0);
  expectRankAtLeast(x, 3, "the images");
  Expr middle = mean(x, {-3, -2}, /*keepDims=*/true), offsets = x - middle;
  return offsets * node.getScalar(1) + middle;
}

//===----------------------------------------------------------------------===//
// Sampling
//===----------------------------------------------------------------------===//

/// Interpolates at the positions `y` and `x` between the pixels that `read`
/// gives for whole positions. It adds an axis of channels.
static Expr sample(Expr y, Expr x, bool isNearest,
                   function_ref<Expr(Expr y, Expr x)> read) {
  if (isNearest) {
    y = roundHalfAway(y);
    return read(y, roundHalfAway(x));
  }
  auto blend = [](Expr at, function_ref<Expr(Expr)> readAt) {
    Expr below = apply<FloorOp>(at);
    Expr first = convert(readAt(below), DType::F32);
    Expr gap = convert(readAt(below + 1), DType::F32) - first;
    return first + gap * unsqueeze(at - below, {-1});
  };
  return blend(y, [&](Expr row) {
    return blend(x, [&](Expr column) { return read(row, column); });
  });
}

/// Where the nearest pixel to `y` and `x` is among those of its image.
static Expr locate(Expr images, Expr y, Expr x) {
  auto toIndex = [](Expr at, Dim size) {
    return clamp(convert(at, DType::I64), 0, size - 1);
  };
  Expr row = toIndex(y, images.getDim(1)) * images.getDim(2);
  return row + toIndex(x, images.getDim(2));
}

static Expr isWithin(Expr images, Expr y, Expr x) {
  Expr hasRow = equal(y, clamp(y, 0, images.getDim(1) - 1));
  Expr hasColumn = equal(x, clamp(x, 0, images.getDim(2) - 1));
  return unsqueeze(hasRow & hasColumn, {-1});
}

/// Brings positions into an axis of `size` pixels, as the fill mode says.
static Expr foldIn(Node &node, Expr at, Dim size) {
  enum class Fill : uint8_t { Constant, Nearest, Reflect, Wrap };
  Fill fill = node.getChoice<Fill>("fill_mode", {{"CONSTANT", Fill::Constant},
                                                 {"NEAREST", Fill::Nearest},
                                                 {"REFLECT", Fill::Reflect},
                                                 {"WRAP", Fill::Wrap}});
  if (fill == Fill::Constant)
    return at;
  if (fill == Fill::Reflect) {
    Dim period = 2 * size;
    Expr rest = apply<RemOp>(at, period);
    Expr before = -rest - 1, again = rest + period, after = period - rest - 1;
    before = where(rest < -size, again, before);
    after = where(rest >= size, after, rest);
    at = where(at < 0, before, after);
  } else if (fill == Fill::Wrap) {
    // TensorFlow counts the turns by a length that is one short.
    Expr turns = apply<FloorOp>(apply<AbsOp>(at) / maximum(size - 1, 1));
    Expr before = at + (turns + 1) * size, after = at - turns * size;
    after = where(at > size - 1, after, at);
    at = where(at < 0, before, after);
  }
  return clamp(at, 0, size - 1);
}

/// `m` has the first eight entries of the matrices that take a position in the
/// result to one in the image.
static Expr project(Node &node, Expr images, ArrayRef<Expr> m,
                    ArrayRef<Dim> size, Expr fill) {
  Builder &builder = node.getBuilder();
  Expr rows = convert(iota(builder, size[0], 0, 2), DType::F32);
  Expr columns = convert(iota(builder, size[1]), DType::F32);
  auto combine = [&](int64_t first) {
    Expr across = m[first] * columns;
    return across + m[first + 1] * rows;
  };
  Expr depth = combine(6) + 1;
  Expr x = foldIn(node, (combine(0) + m[2]) / depth, images.getDim(2));
  Expr y = foldIn(node, (combine(3) + m[5]) / depth, images.getDim(1));

  bool isNearest = node.getChoice<bool>(
      "interpolation", {{"NEAREST", true}, {"BILINEAR", false}});
  Expr pixels = mergeAxes(images, 1, 2);
  Expr result = sample(y, x, isNearest, [&](Expr row, Expr column) {
    Expr at = broadcastTo(locate(images, row, column),
                          {images.getDim(0), size[0], size[1]});
    Expr values = lookUp(pixels, at, 1, 1);
    return where(isWithin(images, row, column), values, fill);
  });
  result = convert(result, images.getDType());
  return where(unsqueeze(equal(depth, 0), {-1}), fill, result);
}

/// The inverse is the adjugate, scaled so that its last entry is 1 again.
static Exprs invert(ArrayRef<Expr> eight) {
  Exprs m(eight), inverse;
  m.push_back(m.front().getBuilder().splat({}, DType::F32, 1));
  auto at = [&](int row, int column) { return m[row % 3 * 3 + column % 3]; };
  for (int i : llvm::seq(3))
    for (int j : llvm::seq(3)) {
      Expr diagonal = at(j + 1, i + 1) * at(j + 2, i + 2);
      inverse.push_back(diagonal - at(j + 1, i + 2) * at(j + 2, i + 1));
    }
  Expr last = inverse.pop_back_val();
  for (Expr &entry : inverse)
    entry = entry / last;
  return inverse;
}

TF_IMPORTER(ImageProjectiveTransformV3) {
  Expr images = Layout(4).toKiln(node.input(0)), transforms = node.input(1);
  expectRank(transforms, 2, "the transforms");
  if (transforms.getDim(0) != 1)
    transforms = conform(transforms, {images.getDim(0), 8}, "the transforms");
  Exprs m = splitLast(unsqueeze(transforms, 1), 8);
  Expr zero = node.getBuilder().splat({}, images.getDType(), 0);
  Expr fill = node.getNumInputs() > 3
                  ? convert(node.getScalar(3), images.getDType())
                  : zero;
  Expr result =
      project(node, images, m, getImageSize(node, 2, "output_shape"), fill);
  if (!isFloat(images.getDType()))
    return result;
  // TensorFlow's gradient is not the derivative, but the inverse projection.
  return withGradient(result, images, [&](Expr dy) {
    return Exprs{
        project(node, dy, invert(m), images.getShape().slice(1, 2), zero)};
  });
}

static Expr cropAndResize(Node &node, Expr images, Expr boxes, Expr sources,
                          ArrayRef<Dim> size, double outside) {
  Builder &builder = node.getBuilder();
  expectRank(images, 4, "the image");
  expectRank(sources, 1, "box_ind");
  Dim area = images.getDim(1) * images.getDim(2);
  builder.requireAtMost(
      1, area, Message("cannot crop the empty image ", images.getShape()));
  boxes = conform(boxes, {sources.getDim(0), 4}, "the boxes");
  Exprs corners = splitLast(unsqueeze(boxes, 1), 4);
  std::array<Expr, 2> at;
  for (int64_t axis : {0, 1}) {
    Expr begin = corners[axis], end = corners[axis + 2];
    Dim last = images.getDim(axis + 1) - 1;
    Expr step = (end - begin) * last / maximum(size[axis] - 1, 1);
    step = step * convert(iota(builder, size[axis], axis, 2), DType::F32);
    Expr spaced = begin * last + step, middle = (begin + end) * 0.5 * last;
    at[axis] = where(builder.size(size[axis]) > 1, spaced, middle);
  }

  sources = checkIndices(sources, images.getDim(0), /*allowNegative=*/false);
  Expr starts = alongAxis(sources * area, 0, 3);
  Expr pixels = mergeAxes(convert(images, DType::F32), 0, 3);
  bool isNearest =
      node.getChoice<bool>("method", {{"bilinear", false}, {"nearest", true}});
  auto sampleFrom = [&](Expr values, bool rounds) {
    return sample(at[0], at[1], rounds, [&](Expr row, Expr column) {
      return lookUp(values, starts + locate(images, row, column), 0);
    });
  };
  Expr crops = sampleFrom(pixels, isNearest);
  // TensorFlow gives the boxes the gradient of bilinear sampling in any case.
  if (isNearest)
    crops = withGradient(
        crops, {crops, sampleFrom(apply<StopGradientOp>(pixels), false)},
        [](Expr dy) { return Exprs{dy, dy}; });
  return where(isWithin(images, at[0], at[1]), crops, outside);
}

TF_IMPORTER(CropAndResize) {
  Exprs inputs = node.getInputs(0, 3);
  return cropAndResize(node, inputs[0], inputs[1], inputs[2],
                       getImageSize(node, 3, "crop_size"),
                       node.getFloat("extrapolation_value"));
}

TF_IMPORTER(CropAndResizeGradImage) {
  Exprs inputs = node.getInputs(0, 3);
  Expr dy = Layout(4).toKiln(inputs[0]);
  Expr dx = backpropagate(node.getDims(3, "image_size"), dy, [&](Expr images) {
    return cropAndResize(node, images, inputs[1], inputs[2],
                         dy.getShape().slice(1, 2), 0);
  });
  return convert(dx, node.getType("T"));
}

TF_IMPORTER(CropAndResizeGradBoxes) {
  Exprs inputs = node.getInputs(0, 4);
  Expr dy = Layout(4).toKiln(inputs[0]);
  return backpropagate(inputs[2], dy, [&](Expr boxes) {
    return cropAndResize(node, inputs[1], boxes, inputs[3],
                         dy.getShape().slice(1, 2), 0);
  });
}

} // namespace kiln::tf
