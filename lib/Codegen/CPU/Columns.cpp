//===- Columns.cpp - Vectors along the last parallel loop -----------------===//

#include "Generators.h"

namespace kiln::codegen::cpu {

/// Independent accumulators, to hide the latency of a reduction's combiner.
static constexpr int64_t kColumnsAtOnce = 4;

/// The elements in a work item of a kernel that does not reduce.
static constexpr int64_t kElementsPerItem = 1024;

void generateColumns(NestEmitter &n) {
  int64_t loop = n.nest.parallelCount - 1;
  bool reduces = !n.nest.reductions.empty();
  int64_t count = reduces ? kColumnsAtOnce : 1;
  int64_t chunk = reduces ? count * n.width : kElementsPerItem;
  Int size = n.sizes[loop];

  SmallVector<Int> grid(ArrayRef(n.sizes).take_front(loop));
  grid.push_back(ceilDiv(size, chunk));
  Int cycles = ceilDiv(min(size, chunk), n.width) * n.estimateCycles();
  n.e.forEachItem(grid, cycles, [&](ArrayRef<Int> item) {
    SmallVector<Int> indices(item);
    indices.resize(n.sizes.size());
    Int begin = item.back() * chunk;
    n.forEachVector(indices, loop, {begin, min(begin + chunk, size)}, count, {},
                    [&](ArrayRef<Point> points, ValueRange) {
                      n.computeColumns(points, n.getReductionRanges());
                      return Values();
                    });
  });
}

} // namespace kiln::codegen::cpu
