//===- AttentionPlan.h - Attention's operands and tiles -------------------===//

#ifndef KILN_LIB_CODEGEN_GPU_ATTENTIONPLAN_H
#define KILN_LIB_CODEGEN_GPU_ATTENTIONPLAN_H

#include "Multiplier.h"
#include "TileCopier.h"

namespace kiln::codegen::cuda {

struct AttentionPlan {
  static constexpr int64_t kGranule = MultiplyUnit::kGranule;

  AttentionPlan(Launcher &l, sched::AttentionOp op);

  /// Narrow weights go from one product to the next in registers.
  bool keepsWeights() const { return getBytes(unit.type) == 2; }
  int64_t getQueries() const { return warps * queriesPerWarp; }
  int64_t getPaddedWidth() const { return llvm::alignTo(width, kGranule); }

  SharedTile getKeyTile(int64_t rows) const {
    return unit.getTile(rows, llvm::alignTo(depth, unit.getStepDepth()), true);
  }
  SharedTile getValueTile() const {
    return unit.getTile(getPaddedWidth(), keys, false);
  }
  SharedTile getWeightTile() const {
    SharedTile tile =
        unit.getTile(keepsWeights() ? 0 : getQueries(), keys, true);
    // With FMA a row's threads write 32 bytes together, and read the same ones.
    if (!unit.usesTensorCores)
      tile.unit *= 2;
    return tile;
  }
  SharedTile getResultTile() const {
    return Multiplier::getSumTile(unit.getSumType(), getQueries(), width);
  }
  /// Where queries, keys, values and weights start, and where those end.
  std::array<int64_t, 5> getOffsets() const;
  int64_t getSharedBytes() const {
    return std::max(getOffsets().back(), getResultTile().getSize());
  }

  sched::AttentionOp op;
  /// The moving axis of each is its last but one: the queries, or the keys.
  Matrix query, key, value, output;
  std::optional<Matrix> bias;
  SmallVector<Int> batchSizes;
  MultiplyUnit unit;
  /// The sizes of a query and of a value.
  int64_t depth, width;
  /// No position in an operand is larger.
  Int indexBound = 0;
  int64_t warps = 4, queriesPerWarp = kGranule, keys = 64;
};

} // namespace kiln::codegen::cuda

#endif // KILN_LIB_CODEGEN_GPU_ATTENTIONPLAN_H
