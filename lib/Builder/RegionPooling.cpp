//===- RegionPooling.cpp - Pooling rectangles of images -------------------===//
//
// A bin reads the pixels at some rows and some columns, which are worked out
// for each axis alone. Where their number varies, all bins take the largest.
// The rest is one gather inside a reduction, with vectors along the channels.
//
//===----------------------------------------------------------------------===//

#include "kiln/Builder/DataSizes.h"
#include "kiln/Builder/Detection.h"

#include <cmath>

using namespace kiln;
using namespace kiln::build;

namespace {
/// What the bins read along one axis. Each broadcasts to [region, bin, tap].
struct Taps {
  Expr pixels, weights = {};
};

/// The regions along one axis of the images.
struct Extent {
  /// In pixels, each [region, 1, 1].
  Expr begin, end;
  Dim size;
  int64_t bins;

  Expr getBinNumbers() const {
    return convert(iota(begin.getBuilder(), bins, 1, 3), begin.getDType());
  }
};
} // namespace

/// Along the height, and along the width.
static std::array<Extent, 2> getExtents(Expr x, const Regions &regions) {
  expectRank(x, 4, "the input");
  expectRank(regions.images, 1, "the batch indices");
  if (!isFloat(x.getDType()))
    fail("the input must hold floats, but has type ", x.getDType());
  if (regions.rows < 1 || regions.columns < 1)
    fail("the result's height and width must be positive");
  Expr corners = conform(convert(regions.corners, x.getDType()),
                         {regions.images.getDim(0), 4}, "the regions");
  SmallVector<Expr> parts =
      split(unsqueeze(corners * regions.scale, 1), 2, {1, 1, 1, 1});
  return {Extent{parts[1], parts[3], x.getDim(1), regions.rows},
          Extent{parts[0], parts[2], x.getDim(2), regions.columns}};
}

/// These two give [region, row, column, tap down, tap across].
static Expr down(Expr taps) { return unsqueeze(taps, {2, 4}); }
static Expr across(Expr taps) { return unsqueeze(taps, {1, 3}); }

/// Merges the axes of the taps, and adds one for the channels.
static Expr listTaps(Expr taps) { return unsqueeze(mergeAxes(taps, 3, 2), 4); }

/// Gives [region, row, column, tap, channel].
static Expr readPixels(Expr x, const Regions &regions, Expr rows,
                       Expr columns) {
  Expr images = checkIndices(regions.images, x.getDim(0), false);
  Expr line = unsqueeze(images, {1, 2}) * x.getDim(1) + rows;
  Expr start = down(line * x.getDim(2));
  return lookUp(mergeAxes(x, 0, 3), mergeAxes(start + across(columns), 3, 2),
                0);
}

/// The largest of some whole numbers, as a size.
static Dim findLargest(Expr counts) {
  return countPositions(convert(counts, DType::I64) - 1);
}

//===----------------------------------------------------------------------===//
// Bilinear samples
//===----------------------------------------------------------------------===//

namespace {
/// The samples of each bin along one axis.
struct Samples {
  Samples(Extent extent, const AlignOptions &options);

  /// The two pixels around each sample. A padding sample has no weight.
  Taps getPairs() const;
  /// Each pixel once, for samples that are at most a pixel apart.
  Taps getDistinct() const;

  Dim size;
  /// How many a bin has, which is [region, 1, 1].
  Expr count;
  /// [region, bin, sample], within the image. Those outside do not count.
  Expr positions, counts;
};
} // namespace

Samples::Samples(Extent extent, const AlignOptions &options)
    : size(extent.size) {
  Builder &builder = extent.begin.getBuilder();
  DType type = extent.begin.getDType();
  if (options.isHalfPixel) {
    extent.begin = extent.begin - 0.5;
    extent.end = extent.end - 0.5;
  }
  Expr length = extent.end - extent.begin;
  if (!options.isHalfPixel)
    length = apply<MaxOp>(length, 1);
  Expr bin = length / extent.bins;
  count = options.samples > 0
              ? builder.splat(bin.getShape(), type, double(options.samples))
              : where(bin > 0, apply<CeilOp>(bin), 0);
  Dim most = options.samples > 0 ? options.samples : findLargest(count);
  Expr number = convert(iota(builder, most), type);
  Expr start = extent.begin + extent.getBinNumbers() * bin;
  Expr at = start + (number + 0.5) * bin / count;
  Expr isInside = at >= -1;
  isInside = isInside & (at <= size);
  counts = isInside & (number < count);
  positions = clamp(where(isNaN(at), 0, at), 0, size - 1);
}

Taps Samples::getPairs() const {
  Expr below = apply<FloorOp>(positions), part = positions - below;
  Expr low = convert(below, DType::I64);
  return {concat({low, apply<MinOp>(low + 1, size - 1)}, 2),
          concat({where(counts, 1 - part, 0), where(counts, part, 0)}, 2)};
}

Taps Samples::getDistinct() const {
  Builder &builder = positions.getBuilder();
  Expr first = convert(reduce(Combiner::Min, positions, 2, true), DType::I64);
  first = apply<MinOp>(first, size);
  Expr pixels = first + iota(builder, positions.getDim(2) + 1);
  Expr centres = unsqueeze(convert(pixels, positions.getDType()), 3);
  Expr shares =
      apply<MaxOp>(1 - apply<AbsOp>(centres - unsqueeze(positions, 2)), 0);
  Expr weights =
      reduce(Combiner::Add, where(unsqueeze(counts, 2), shares, 0), 3, false);
  return {apply<MinOp>(pixels, size - 1), weights};
}

Expr build::alignRegions(Expr x, const Regions &regions,
                         const AlignOptions &options) {
  auto [height, width] = getExtents(x, regions);
  Samples rows(height, options), columns(width, options);
  bool isMerged = options.samples == 0 && !options.takesMax;
  Taps ys = isMerged ? rows.getDistinct() : rows.getPairs();
  Taps xs = isMerged ? columns.getDistinct() : columns.getPairs();
  Expr weights = down(ys.weights);
  weights = listTaps(weights * across(xs.weights));
  // A pixel of no weight may be any pixel, and so must not spoil the result.
  Expr terms = readPixels(x, regions, ys.pixels, xs.pixels) * weights;
  terms = where(weights > 0, terms, 0);
  Expr total = unsqueeze(rows.count * columns.count, 3);
  if (!options.takesMax) {
    Expr sums = reduce(Combiner::Add, terms, 3, false);
    return sums / apply<MaxOp>(total, 1);
  }
  auto findReal = [](const Samples &samples) {
    Expr number = iota(samples.count.getBuilder(), samples.positions.getDim(2));
    return tile(convert(number, samples.count.getDType()) < samples.count, 2,
                2);
  };
  Expr isReal = down(findReal(rows));
  isReal = listTaps(isReal & across(findReal(columns)));
  Expr largest =
      reduce(Combiner::Max, where(isReal, terms, -HUGE_VAL), 3, false);
  return where(total > 0, largest, 0);
}

//===----------------------------------------------------------------------===//
// Whole pixels
//===----------------------------------------------------------------------===//

/// Halves go away from zero. The sum is exact in f64.
static Expr toPixel(Expr position) {
  Expr wide = convert(position, DType::F64), half = wide + 0.5;
  return convert(convert(where(wide < 0, wide - 0.5, half), DType::I32),
                 DType::I64);
}

/// The pixels of each bin, with the last repeated, and how many there are.
static std::pair<Expr, Expr> listPixels(const Extent &extent) {
  Expr first = toPixel(extent.begin);
  Expr length = apply<MaxOp>(toPixel(extent.end) - first + 1, 1);
  Expr bin = convert(length, extent.begin.getDType()) / extent.bins;
  auto locate = [&](Expr offset) {
    return clamp(convert(offset, DType::I64) + first, 0, extent.size);
  };
  Expr numbers = extent.getBinNumbers();
  Expr begin = locate(apply<FloorOp>(numbers * bin));
  Expr end = locate(apply<CeilOp>((numbers + 1) * bin)), count = end - begin;
  Expr pixels = begin + iota(first.getBuilder(), findLargest(count));
  return {apply<MaxOp>(apply<MinOp>(pixels, end - 1), 0), count};
}

Expr build::poolRegions(Expr x, const Regions &regions) {
  auto [height, width] = getExtents(x, regions);
  auto [rows, rowCount] = listPixels(height);
  auto [columns, columnCount] = listPixels(width);
  Expr largest =
      reduce(Combiner::Max, readPixels(x, regions, rows, columns), 3, false);
  Expr hasRows = unsqueeze(rowCount > 0, 2);
  return where(hasRows & unsqueeze(columnCount > 0, 1), largest, 0);
}
