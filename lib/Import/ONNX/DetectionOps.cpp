//===- DetectionOps.cpp - The ops of object detectors ---------------------===//

#include "OpTable.h"
#include "kiln/Builder/DataSizes.h"
#include "kiln/Builder/Detection.h"
#include "kiln/Builder/Sets.h"

using namespace kiln;
using namespace kiln::onnx;

static Expr findCorners(Expr centresAndSizes) {
  SmallVector<Expr> parts =
      split(convert(centresAndSizes, DType::F32), -1, {2, 2});
  Expr half = parts[1] / 2;
  return concat({parts[0] - half, parts[0] + half}, -1);
}

Binding onnx::importNonMaxSuppression(Node &node) {
  Builder &builder = node.getBuilder();
  Expr boxes = node.input(0);
  expectRank(boxes, 3, "the boxes");
  boxes = conform(boxes, {boxes.getDim(0), boxes.getDim(1), 4}, "the boxes");
  boxes = node.getFlag("center_point_box") ? findCorners(boxes)
                                           : sortCorners(boxes);
  Expr kept = suppress(
      boxes, node.input(1),
      {node.hasInput(2) ? node.getScalar(2) : builder.size(0),
       node.hasInput(3) ? node.getScalar(3) : builder.splat({}, DType::F32, 0),
       node.hasInput(4) ? node.getScalar(4) : Expr()});
  Expr list = flatten(kept), places = findTrue(list >= 0);
  return concat(
      {unravel(places / kept.getDim(2), kept.getShape().drop_back(), 1),
       unsqueeze(lookUp(list, places, 0), 1)},
      1);
}

static Expr getImages(Node &node) {
  expectRank(node.input(0), 4, "the input");
  return moveAxis(node.input(0), 1, -1);
}

Binding onnx::importRoiAlign(Node &node) {
  AlignOptions options;
  options.samples = node.getInt("sampling_ratio", 0);
  if (options.samples < 0)
    fail("sampling_ratio must not be negative, but is ", options.samples);
  options.takesMax =
      node.getChoice<bool>("mode", {{"avg", false}, {"max", true}});
  options.isHalfPixel = node.getOpset() >= 16 &&
                        node.getChoice<bool>("coordinate_transformation_mode",
                                             {{"half_pixel", true},
                                              {"output_half_pixel", false}});
  Regions regions = {
      node.input(2), node.input(1), node.getFloat("spatial_scale", 1),
      node.getInt("output_height", 1), node.getInt("output_width", 1)};
  return moveAxis(alignRegions(getImages(node), regions, options), -1, 1);
}

Binding onnx::importMaxRoiPool(Node &node) {
  SmallVector<int64_t> bins = node.getInts("pooled_shape");
  if (bins.size() != 2)
    fail("pooled_shape must be a height and a width, but is ", bins);
  Expr list = node.input(1);
  expectRank(list, 2, "the regions");
  SmallVector<Expr> parts = split(list, 1, {1, 4});
  Regions regions = {convert(flatten(parts[0]), DType::I64), parts[1],
                     node.getFloat("spatial_scale", 1), bins[0], bins[1]};
  return moveAxis(poolRegions(getImages(node), regions), -1, 1);
}
