//===- Windows.cpp - Pooling and depthwise convolution --------------------===//
//
// Vectors run along the channels. Padding is never read: each reduction loop is
// cut to the taps that lie inside the input. Away from the left and right
// edges, neighbouring outputs have the same taps, so they are computed together
// and share their loads.
//
//===----------------------------------------------------------------------===//

#include "Generators.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace kiln::codegen::cpu {

/// The vectors that are computed together.
static constexpr int64_t kTileSize = 4;

/// The outputs along the last spatial axis in a work item.
static constexpr int64_t kOutputsPerItem = 256;

/// Without padding, more taps than this are just a reduction.
static constexpr int64_t kMaxTaps = 64;

static ArrayRef<WindowAxis> getWindowAxes(const LoopNest &nest) {
  for (const Stage::Input &input : nest.reductions.front().inputs)
    if (input.memory && !input.memory->windowAxes.empty())
      return input.memory->windowAxes;
  return {};
}

bool isWindowed(const LoopNest &nest) {
  if (nest.reductions.size() != 1 || nest.parallelCount < 2)
    return false;
  if (!getWindowAxes(nest).empty())
    return true;
  auto taps = mlir::getConstantIntValues(
      ArrayRef(nest.sizes).drop_front(nest.parallelCount));
  return !nest.storesEveryPoint && !reducesRows(nest) && taps &&
         llvm::product_of(*taps) <= kMaxTaps;
}

/// The taps of output `output` that are inside the input.
static Range getValidTaps(NestEmitter &n, const WindowAxis &axis, Int output) {
  Int before = n.e.getSize(axis.low) - output * axis.step;
  Int past = before + n.e.getSize(axis.size);
  return {ceilDiv(max(before, 0), axis.dilation),
          min(ceilDiv(max(past, 0), axis.dilation), n.sizes[axis.tapLoop])};
}

/// The outputs whose taps are all inside the input.
static Range getInterior(NestEmitter &n, const WindowAxis &axis) {
  Int low = n.e.getSize(axis.low);
  Int reach = (n.sizes[axis.tapLoop] - 1) * axis.dilation;
  return {ceilDiv(low, axis.step),
          ceilDiv(max(low + n.e.getSize(axis.size) - reach, 0), axis.step)};
}

static void generateItem(NestEmitter &n, ArrayRef<Int> item) {
  KernelEmitter &e = n.e;
  int64_t channelLoop = n.nest.parallelCount - 1, outputLoop = channelLoop - 1;
  Range channels = {0, n.sizes[channelLoop]};
  SmallVector<Int> indices(item);
  indices.resize(n.sizes.size());

  Int begin = item.back() * kOutputsPerItem;
  Int end = min(begin + kOutputsPerItem, n.sizes[outputLoop]);
  Range interior = {begin, end};
  SmallVector<Range> taps = n.getReductionRanges();
  const WindowAxis *sliding = nullptr;
  for (const WindowAxis &axis : getWindowAxes(n.nest)) {
    if (axis.outputLoop != outputLoop) {
      taps[axis.tapLoop - n.nest.parallelCount] =
          getValidTaps(n, axis, item[axis.outputLoop]);
      continue;
    }
    sliding = &axis;
    Range whole = getInterior(n, axis);
    interior.begin = min(max(whole.begin, begin), end);
    interior.end = max(min(whole.end, end), interior.begin);
  }
  Int tiled = (interior.end - interior.begin) / kTileSize * kTileSize;

  e.loop(interior.begin, interior.begin + tiled, kTileSize, [&](Int first) {
    n.forEachVector(indices, channelLoop, channels, 1, {},
                    [&](ArrayRef<Point> vector, ValueRange) {
                      SmallVector<Point> points(kTileSize, vector.front());
                      for (auto [i, point] : llvm::enumerate(points))
                        point.indices[outputLoop] = first + int64_t(i);
                      n.computeColumns(points, taps);
                      return Values();
                    });
  });

  // The outputs on both sides of those, one at a time.
  e.loop(begin, end - tiled, 1, [&](Int index) {
    Int output =
        e.select(e.isLess(index, interior.begin), index, index + tiled);
    indices[outputLoop] = output;
    if (sliding)
      taps[sliding->tapLoop - n.nest.parallelCount] =
          getValidTaps(n, *sliding, output);
    n.forEachVector(indices, channelLoop, channels, kTileSize, {},
                    [&](ArrayRef<Point> points, ValueRange) {
                      n.computeColumns(points, taps);
                      return Values();
                    });
  });
}

void generateWindows(NestEmitter &n) {
  SmallVector<Int> grid(ArrayRef(n.sizes).take_front(n.nest.parallelCount));
  Int channels = grid.pop_back_val(), outputs = grid.back();
  grid.back() = ceilDiv(outputs, kOutputsPerItem);
  Int vectors = min(outputs, kOutputsPerItem) * ceilDiv(channels, n.width);
  n.e.forEachItem(grid, vectors * n.estimateCycles() / 2,
                  [&](ArrayRef<Int> item) { generateItem(n, item); });
}

} // namespace kiln::codegen::cpu
