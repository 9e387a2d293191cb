//===- Windows.cpp - Pooling and depthwise convolution --------------------===//
//
// Vectors run along the channels. Padding is never read: each reduction loop is
// cut to the taps that lie inside the input. Neighbouring outputs are computed
// together and share their loads. At the left and right edges their taps
// differ, so there that takes sizes which are known.
//
//===----------------------------------------------------------------------===//

#include "Generators.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace kiln::codegen::cpu {

/// The vectors that are computed together where sizes are open.
static constexpr int64_t kSmallTile = 4;

/// The outputs along the last spatial axis in a work item.
static constexpr int64_t kOutputsPerItem = 256;

/// Without padding, more taps than this are just a reduction.
static constexpr int64_t kMaxTaps = 64;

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

/// The outputs whose taps are all inside the input.
static Range getInterior(NestEmitter &n, const WindowAxis &axis) {
  Int low = n.e.getSize(axis.low);
  Int reach = (n.sizes[axis.tapLoop] - 1) * axis.dilation;
  return {ceilDiv(low, axis.step),
          ceilDiv(max(low + n.e.getSize(axis.size) - reach, 0), axis.step)};
}

/// The most outputs that are computed together. Their inputs need registers
/// too.
static int64_t getTileSize(NestEmitter &n) {
  return n.e.target.vectorRegisters / 4;
}

/// Whether a row is one item, and each tap of each output is known to be inside
/// the input or not, with few outputs at the edges.
static bool isRowKnown(NestEmitter &n, const WindowAxis *sliding,
                       Range interior) {
  auto isAtMost = [](Int number, int64_t limit) {
    return number.asConstant().value_or(INT64_MAX) <= limit;
  };
  Int outputs = n.sizes[n.nest.parallelCount - 2];
  if (!isAtMost(outputs, kOutputsPerItem) || outputs.is(0))
    return false;
  return !sliding ||
         (isAtMost(product(ArrayRef(n.sizes).drop_front(sliding->tapLoop)),
                   kMaxUnrolledTaps) &&
          isAtMost(interior.begin, getTileSize(n)) &&
          isAtMost(outputs - interior.end, getTileSize(n)));
}

/// Computes `count` neighbouring outputs from `first` on, in all channels.
static void generateTile(NestEmitter &n, ArrayRef<Int> indices, Int first,
                         int64_t count, ArrayRef<Range> taps) {
  int64_t channelLoop = n.nest.parallelCount - 1;
  n.forEachVector(indices, channelLoop, {0, n.sizes[channelLoop]}, 1, {},
                  [&](ArrayRef<Point> vector, ValueRange) {
                    SmallVector<Point> points(count, vector.front());
                    for (auto [i, point] : llvm::enumerate(points))
                      point.indices[channelLoop - 1] = first + int64_t(i);
                    n.computeColumns(points, taps);
                    return Values();
                  });
}

/// A row whose sizes are known. The tiles at its edges are emitted apart, each
/// with just the taps that it has.
static void generateKnownRow(NestEmitter &n, ArrayRef<Int> indices,
                             int64_t outputs, Range interior,
                             ArrayRef<Range> taps) {
  int64_t tiles = llvm::divideCeil(outputs, getTileSize(n));
  int64_t size = llvm::divideCeil(outputs, tiles);
  int64_t interiorEnd = std::min(*interior.end.asConstant(), outputs);
  for (int64_t first = 0; first < outputs;) {
    if (first < *interior.begin.asConstant() || first + size > interiorEnd) {
      generateTile(n, indices, first, std::min(size, outputs - first), taps);
      first += size;
      continue;
    }
    int64_t end = first + (interiorEnd - first) / size * size;
    n.e.loop(first, end, size,
             [&](Int at) { generateTile(n, indices, at, size, taps); });
    first = end;
  }
}

static void generateItem(NestEmitter &n, ArrayRef<Int> item) {
  KernelEmitter &e = n.e;
  int64_t channelLoop = n.nest.parallelCount - 1, outputLoop = channelLoop - 1;
  SmallVector<Int> indices(item);
  indices.resize(n.sizes.size());

  Int outputs = n.sizes[outputLoop];
  Range interior = {0, outputs};
  SmallVector<Range> taps = n.getReductionRanges();
  const WindowAxis *sliding = nullptr;
  for (const WindowAxis &axis : getWindowAxes(n.nest)) {
    if (axis.outputLoop == outputLoop)
      interior = getInterior(n, *(sliding = &axis));
    else
      taps[axis.tapLoop - n.nest.parallelCount] =
          n.getValidTaps(axis, item[axis.outputLoop]);
  }
  if (isRowKnown(n, sliding, interior))
    return generateKnownRow(n, indices, *outputs.asConstant(), interior, taps);

  Int begin = item.back() * kOutputsPerItem;
  Int end = min(begin + kOutputsPerItem, outputs);
  interior.begin = min(max(interior.begin, begin), end);
  interior.end = max(min(interior.end, end), interior.begin);
  Int tiled = (interior.end - interior.begin) / kSmallTile * kSmallTile;
  e.loop(interior.begin, interior.begin + tiled, kSmallTile,
         [&](Int first) { generateTile(n, indices, first, kSmallTile, taps); });

  // The outputs on both sides of those, one at a time.
  e.loop(begin, end - tiled, 1, [&](Int index) {
    Int output =
        e.select(e.isLess(index, interior.begin), index, index + tiled);
    indices[outputLoop] = output;
    if (sliding)
      taps[sliding->tapLoop - n.nest.parallelCount] =
          n.getValidTaps(*sliding, output);
    n.forEachVector(indices, channelLoop, {0, n.sizes[channelLoop]}, kSmallTile,
                    {}, [&](ArrayRef<Point> points, ValueRange) {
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
