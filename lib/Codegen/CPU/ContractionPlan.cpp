//===- ContractionPlan.cpp - A contraction's tiles and work items ---------===//

#include "ContractionPlan.h"

#include "kiln/Target/Tiling.h"

namespace kiln::codegen::cpu {

/// Work items that a kernel should have at least, so that threads balance.
static constexpr int64_t kMinItems = 16;

/// Each block reads all of B, perhaps from memory. With fewer rows than this
/// that costs more than rows of A that spill to the outer cache.
static constexpr int64_t kMinRowsPerBlock = 64;

ContractionPlan::ContractionPlan(NestEmitter &n, const Factors &factors)
    : n(n), e(n.e), factors(factors), a(*factors.a), b(*factors.b.front()),
      multiplier(n, factors), columnLoop(n.nest.parallelCount - 1),
      runLoop(n.nest.getLoopCount() - (factors.group > 1 ? 2 : 1)) {
  for (int64_t loop : llvm::seq(columnLoop)) {
    (b.dependsOn(loop) ? batchLoops : rowLoops).push_back(loop);
    if (!b.dependsOn(loop))
      rowSizes.push_back(n.sizes[loop]);
  }
  rowCount = product(rowSizes);
  columnCount = n.sizes[columnLoop];
  depth = product(ArrayRef(n.sizes)
                      .take_front(runLoop + 1)
                      .drop_front(n.nest.parallelCount));
  rowStepBytes = factors.group * a.getElementBytes();
  unroll = multiplier.getUnroll();
  // With no loop around the steps, LLVM mixes in the epilogue and spills.
  while (unroll > 1 && depth.asConstant().value_or(INT64_MAX) < 2 * unroll)
    unroll /= 2;
  chooseTiles();
  chooseBlocks();
}

void ContractionPlan::chooseTiles() {
  panelWidth =
      b.packedAxis
          ? b.packedAxis->width
          : chooseTileWidth(e.target, e.target.vectorBytes / n.width,
                            rowCount.asConstant(), columnCount.asConstant());
  panelCount = ceilDiv(columnCount, panelWidth);
  stepBytes = panelWidth * b.getElementBytes() *
              (b.packedAxis ? b.packedAxis->step : 1);
  int64_t vectors = llvm::divideCeil(panelWidth, n.width);
  tallRows =
      getMaxTileRows(e.target, vectors, multiplier.countTemporaries(vectors));
  tileCount = ceilDiv(rowCount, tallRows);
  if (rowCount.asConstant()) {
    // Spread the rows evenly, as one very short tile would wait on latency.
    tallRows = *ceilDiv(rowCount, tileCount).asConstant();
    shortRows = tallRows - 1;
    tallTiles = rowCount - tileCount * shortRows;
  } else {
    // The last tile repeats the last row as needed, and does not store those.
    shortRows = tallRows / 2;
    tallTiles = (rowCount + (tallRows - 1 - shortRows)) / tallRows;
  }
}

void ContractionPlan::chooseBlocks() {
  // A block's rows of A stay in half of L2 while the panels stream past them.
  // A convolution's windows overlap, so a row has only its run to itself.
  Int rowSteps = factors.b.size() > 1 ? depth : n.sizes[runLoop];
  Int rowBytes = max(rowSteps * rowStepBytes, kCacheLine);
  Int cached = max(e.target.l2Bytes / 2 / (rowBytes * tallRows),
                   ceilDiv(Int(kMinRowsPerBlock), tallRows));
  // L2 must also hold two panels. If they are sliced, A streams instead.
  int64_t deepest = e.target.l2Bytes / 4 / stepBytes;
  if (int64_t steps = depth.asConstant().value_or(0);
      steps > deepest && runLoop == n.nest.parallelCount && !tileCount.is(1)) {
    int64_t slices = llvm::divideCeil(steps, deepest / 2);
    sliceDepth = llvm::alignTo(llvm::divideCeil(steps, slices), unroll);
    cached =
        kMaxWaitingBytes / (tallRows * llvm::divideCeil(panelWidth, n.width) *
                            e.target.vectorBytes);
  }
  // With few panels, the items must come from the rows.
  Int wanted = min(ceilDiv(kMinItems, max(panelCount, 1)), tileCount / 4);
  Int blocks = max(max(ceilDiv(tileCount, cached), wanted), 1);
  tilesPerBlock = max(ceilDiv(tileCount, blocks), 1);

  // A lone tile is bound by memory anyway, and small weights stay in the cache.
  Int weightBytes = depth * panelCount * stepBytes;
  for (int64_t loop : batchLoops)
    weightBytes = weightBytes * n.sizes[loop];
  prefetches = b.packedAxis && !tileCount.is(1) &&
               weightBytes.asConstant().value_or(0) > 2 * e.target.l1Bytes;
}

} // namespace kiln::codegen::cpu
