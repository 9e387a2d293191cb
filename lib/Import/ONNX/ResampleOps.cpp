//===- ResampleOps.cpp - Resizing and sampling images ---------------------===//

#include "OpTable.h"
#include "kiln/Builder/DataSizes.h"
#include "kiln/Builder/Resample.h"

using namespace kiln;
using namespace kiln::onnx;
using Mapping = ResizeOptions::Mapping;
using Rounding = ResizeOptions::Rounding;

static Interpolation getInterpolation(Node &node, Interpolation fallback) {
  if (!node.has("mode"))
    return fallback;
  return node.getChoice<Interpolation>("mode",
                                       {{"nearest", Interpolation::Nearest},
                                        {"linear", Interpolation::Linear},
                                        {"bilinear", Interpolation::Linear},
                                        {"cubic", Interpolation::Cubic},
                                        {"bicubic", Interpolation::Cubic}});
}

static Expr getElement(Expr vector, int64_t index) {
  return view(take(vector, 0, index, 1), {});
}

/// Exporters leave an operand out by passing an empty tensor.
static bool hasElements(Node &node, int64_t index) {
  return node.hasInput(index) && product(node.input(index).getShape()) != 0;
}

static SmallVector<ResizedAxis> scaleAxes(Expr x, ArrayRef<int64_t> axes,
                                          Expr scales) {
  Builder &builder = x.getBuilder();
  scales =
      conform(convert(scales, DType::F32), Dim(std::ssize(axes)), "the scales");
  SmallVector<ResizedAxis> result;
  for (int64_t i : llvm::seq(std::ssize(axes))) {
    Expr scale = getElement(scales, i);
    Expr size = convert(scale * x.getDim(axes[i]), DType::I64);
    std::optional<Dim> formula = findFormula(size);
    std::optional<Tensor> known = builder.tryGetConstant(scale);
    if (known && !(known->getAsDouble(0) > 0))
      fail("the scales must be positive");
    if (!known && !formula)
      builder.check(scale > 0, Message("the scales must be positive"));
    result.push_back({axes[i],
                      formula ? *formula : toSize(size, "the output's size"),
                      scale,
                      {},
                      {}});
  }
  return result;
}

/// Replaces the sizes by those that one common scale gives.
static void keepAspectRatio(Expr x, MutableArrayRef<ResizedAxis> axes,
                            bool fitsInside) {
  Builder &builder = x.getBuilder();
  Expr scale;
  for (const ResizedAxis &axis : axes) {
    Dim size = x.getDim(axis.axis);
    builder.requireAtMost(1, size,
                          Message("an empty axis has no aspect ratio to keep"));
    Expr own = convert(builder.size(axis.size), DType::F32) / size;
    scale = !scale       ? own
            : fitsInside ? apply<MinOp>(scale, own)
                         : apply<MaxOp>(scale, own);
  }
  for (ResizedAxis &axis : axes) {
    Expr size = convert(scale * x.getDim(axis.axis), DType::F64) + 0.5;
    axis.size = toSize(convert(size, DType::I64), "the output's size");
    axis.scale = scale;
  }
}

static SmallVector<ResizedAxis> getResizedAxes(Node &node, Expr x) {
  Axes axes = node.has("axes") ? resolveAxes(node.getInts("axes"), x.getRank())
                               : axisRange(0, x.getRank());
  if (hasElements(node, 2) == hasElements(node, 3))
    fail("exactly one of the scales and the sizes must be given");
  if (hasElements(node, 2))
    return scaleAxes(x, axes, node.input(2));

  Shape sizes = toSizes(node.input(3), "'sizes'");
  if (sizes.size() != axes.size())
    fail("the sizes ", sizes, " must be one for each of ", axes.size(),
         " axes");
  SmallVector<ResizedAxis> result;
  for (auto [axis, size] : llvm::zip(axes, sizes))
    result.push_back({axis, size, {}, {}, {}});
  if (auto fitsInside = node.getChoice<std::optional<bool>>(
          "keep_aspect_ratio_policy", {{"stretch", std::nullopt},
                                       {"not_larger", true},
                                       {"not_smaller", false}}))
    keepAspectRatio(x, result, *fitsInside);
  return result;
}

Binding onnx::importResize(Node &node) {
  if (node.getOpset() < 11)
    return importUpsample(node);
  ResizeOptions options;
  options.interpolation = getInterpolation(node, Interpolation::Nearest);
  options.mapping = node.getChoice<Mapping>(
      "coordinate_transformation_mode",
      {{"half_pixel", Mapping::HalfPixel},
       {"half_pixel_symmetric", Mapping::HalfPixelSymmetric},
       {"pytorch_half_pixel", Mapping::PyTorchHalfPixel},
       {"tf_half_pixel_for_nn", Mapping::TFHalfPixel},
       {"align_corners", Mapping::AlignCorners},
       {"asymmetric", Mapping::Asymmetric},
       {"tf_crop_and_resize", Mapping::Crop}});
  options.rounding = node.getChoice<Rounding>(
      "nearest_mode", {{"round_prefer_floor", Rounding::HalfDown},
                       {"round_prefer_ceil", Rounding::HalfUp},
                       {"floor", Rounding::Down},
                       {"ceil", Rounding::Up}});
  options.cubicCoefficient = node.getFloat("cubic_coeff_a", -0.75f);
  options.excludeOutside = node.getFlag("exclude_outside");
  options.antialias = node.getFlag("antialias");
  options.extrapolation = node.getFloat("extrapolation_value", 0);

  Expr x = node.input(0);
  SmallVector<ResizedAxis> axes = getResizedAxes(node, x);
  if (options.mapping == Mapping::Crop) {
    int64_t count = std::ssize(axes);
    Expr region =
        conform(convert(node.input(1), DType::F32), Dim(2 * count), "the roi");
    for (int64_t i : llvm::seq(count)) {
      axes[i].begin = getElement(region, i);
      axes[i].end = getElement(region, count + i);
    }
  }
  return resize(x, axes, options);
}

Binding onnx::importUpsample(Node &node) {
  Builder &builder = node.getBuilder();
  SmallVector<float> listed = node.getFloats("scales");
  Expr x = node.input(0);
  Expr scales = node.has("scales")
                    ? builder.constant(Tensor::fromValues<float>(
                          DType::F32, std::ssize(listed), listed))
                    : node.input(1);
  ResizeOptions options;
  options.interpolation = getInterpolation(node, Interpolation::Nearest);
  options.mapping = Mapping::Asymmetric;
  options.rounding = Rounding::UpIfShrinking;
  return resize(x, scaleAxes(x, axisRange(0, x.getRank()), scales), options);
}

Binding onnx::importGridSample(Node &node) {
  auto border =
      node.getChoice<Border>("padding_mode", {{"zeros", Border::Zeros},
                                              {"border", Border::Edge},
                                              {"reflection", Border::Reflect}});
  Expr image = moveAxis(node.input(0), 1, -1);
  return moveAxis(gridSample(image, node.input(1),
                             getInterpolation(node, Interpolation::Linear),
                             border, node.getFlag("align_corners")),
                  -1, 1);
}

Binding onnx::importAffineGrid(Node &node) {
  Builder &builder = node.getBuilder();
  Shape shape = node.getDims(1, "size");
  int64_t count = std::ssize(shape) - 2;
  if (count != 2 && count != 3)
    fail("the size must have 4 or 5 elements, but is ", shape);
  Expr theta = conform(node.input(0), {shape[0], count, count + 1}, "theta");
  theta = unsqueeze(theta, axisRange(1, count + 1));
  auto getColumn = [&](int64_t i) {
    return squeeze(take(theta, -1, i, 1), -1);
  };

  Expr grid = getColumn(count);
  for (int64_t axis : llvm::seq(count)) {
    Dim size = shape[axis + 2];
    requireSize(builder, size, "the grid's size");
    Expr at = convert(iota(builder, size, axis, count + 1), theta.getDType());
    at = node.getFlag("align_corners") ? 2 * at / maximum(size - 1, 1) - 1
                                       : (2 * at + 1) / size - 1;
    grid = grid + at * getColumn(count - 1 - axis);
  }
  return grid;
}
