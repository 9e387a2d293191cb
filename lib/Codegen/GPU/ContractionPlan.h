//===- ContractionPlan.h - A nest as a tiled matrix product ---------------===//

#ifndef KILN_LIB_CODEGEN_GPU_CONTRACTIONPLAN_H
#define KILN_LIB_CODEGEN_GPU_CONTRACTIONPLAN_H

#include "Multiplier.h"
#include "TileCopier.h"

namespace kiln::codegen::cuda {

/// The rows or the columns of a product: the loops that only one operand
/// follows. They are its fixed axis, and the reduction loops its moving one.
struct Side {
  SmallVector<int64_t> loops;
  Matrix operand;
  /// What a block takes of them, and among how many warps.
  int64_t extent = 0, warps = 0;

  Int getSize() const { return operand.fixed.getSize(); }
  Int getTileCount() const { return ceilDiv(getSize(), extent); }
};

struct ContractionPlan {
  explicit ContractionPlan(MultiplyUnit unit) : unit(unit) {}
  /// Gives nothing unless `nest` is a product that tiles suit.
  static std::optional<ContractionPlan> get(Launcher &l, const LoopNest &nest);

  int64_t getThreads() const { return rows.warps * columns.warps * kWarpSize; }
  SharedTile getTile(const Side &side) const {
    return unit.getTile(side.extent, depth, side.operand.runsAlongMoving);
  }
  int64_t getStageBytes() const {
    return getTile(rows).getSize() + getTile(columns).getSize();
  }

  MultiplyUnit unit;
  /// The loops that both operands follow.
  SmallVector<int64_t> batchLoops;
  SmallVector<Int> batchSizes;
  /// The output is contiguous along the columns, if along either.
  Side rows, columns;
  /// The terms in a tile of an operand, and the tiles in the pipeline.
  int64_t depth = 0, stages = 0;
};

} // namespace kiln::codegen::cuda

#endif // KILN_LIB_CODEGEN_GPU_CONTRACTIONPLAN_H
