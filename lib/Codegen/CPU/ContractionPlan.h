//===- ContractionPlan.h - A contraction's tiles and work items -----------===//

#ifndef KILN_LIB_CODEGEN_CPU_CONTRACTIONPLAN_H
#define KILN_LIB_CODEGEN_CPU_CONTRACTIONPLAN_H

#include "Multiplier.h"

namespace kiln::codegen::cpu {

inline constexpr int64_t kCacheLine = 64;
/// The stack that an item's tiles may wait in.
inline constexpr int64_t kMaxWaitingBytes = 52 << 10;

/// Sorts the loops of a nest into batch, rows, columns and depth, and cuts
/// those to fit the registers and the caches.
class ContractionPlan {
public:
  ContractionPlan(NestEmitter &n, const Factors &factors);

  NestEmitter &n;
  KernelEmitter &e;
  const Factors &factors;
  const Access &a, &b;
  Multiplier multiplier;
  SmallVector<int64_t> batchLoops, rowLoops;
  int64_t columnLoop, runLoop;
  SmallVector<Int> rowSizes;
  /// `depth` counts steps.
  Int rowCount, columnCount, depth;
  /// What a step reads of a row of A, and of a panel of B.
  int64_t rowStepBytes = 0, stepBytes = 0;
  /// The steps in one trip of the innermost loop.
  int64_t unroll = 1;

  /// The first `tallTiles` tiles have `tallRows` rows, and the rest
  /// `shortRows`.
  int64_t panelWidth = 0, tallRows = 0, shortRows = 0;
  Int panelCount, tileCount, tallTiles;
  /// A work item is a block of tiles by one panel.
  Int tilesPerBlock;
  bool prefetches = false;
  /// The steps in a slice, or 0 if the run is done at once.
  int64_t sliceDepth = 0;

private:
  void chooseTiles();
  void chooseBlocks();
};

} // namespace kiln::codegen::cpu

#endif // KILN_LIB_CODEGEN_CPU_CONTRACTIONPLAN_H
