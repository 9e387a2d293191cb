//===- Multiplier.h - A warp's product of two tiles -----------------------===//

#ifndef KILN_LIB_CODEGEN_GPU_MULTIPLIER_H
#define KILN_LIB_CODEGEN_GPU_MULTIPLIER_H

#include "SharedTile.h"

#include <memory>

namespace kiln::codegen::cuda {

/// The instructions that multiply operands of `type`.
struct MultiplyUnit {
  MultiplyUnit(Type type, const GPUTarget &gpu);

  Type getSumType() const;
  /// The terms that one step adds to each sum.
  int64_t getStepDepth() const;
  /// A warp's rows and columns are multiples of this.
  static constexpr int64_t kGranule = 16;
  /// A tile of `outer` rows or columns that a warp reads with no bank conflict.
  SharedTile getTile(int64_t outer, int64_t depth, bool runsAlongDepth) const;
  /// For `LaunchConfig::name`: "mma_128x256x32", and then "_any" for a
  /// fallback.
  std::string getVariantName(ArrayRef<int64_t> tile, bool isFallback) const;

  Type type;
  bool usesTensorCores;
};

/// The rows or the columns that a thread has sums for: runs of `run`, which go
/// to each of `lanes` threads in turn.
struct Spread {
  Int lane;
  int64_t lanes = 1, run = 1, count = 0;

  Coordinate operator[](int64_t index) const {
    return Coordinate(lane * run) + (index / run * lanes * run + index % run);
  }
};

/// Multiplies the left operand's rows by the right one's columns, a step of the
/// depth at a time. A thread's sums are in row-major order, and the threads
/// that share a row are neighbours.
class Multiplier {
public:
  struct Operand {
    SharedTile tile;
    bool runsAlongDepth;
    /// The warp's rows or columns in the tile.
    Int first;
    int64_t count;
  };
  static std::unique_ptr<Multiplier> create(KernelEmitter &e, MultiplyUnit unit,
                                            Operand left, Operand right);
  virtual ~Multiplier() = default;

  /// What a thread holds of an operand for the step at `depth`.
  Values loadLeft(Value base, Int depth) { return load(true, base, depth); }
  Values loadRight(Value base, Int depth) { return load(false, base, depth); }
  virtual Values multiply(ValueRange left, ValueRange right,
                          ValueRange sums) = 0;
  /// Adds the steps up to `depth` to `sums`, in a loop if `isRolled`.
  Values multiplyTiles(Value leftBase, Value rightBase, int64_t depth,
                       bool isRolled, ValueRange sums);
  /// What `loadLeft` would give if the tile held `sums`, those of another
  /// product with the same rows. Only for narrow types.
  virtual Values takeLeft(ValueRange sums, int64_t depth);

  Values getZeros();
  /// Writes `sums` to `tile`, from `firstRow` and `firstColumn` on.
  void store(ValueRange sums, const SharedTile &tile, Value base, Int firstRow,
             Int firstColumn);
  /// A tile that `store` writes, and threads read along its rows, with no bank
  /// conflict.
  static SharedTile getSumTile(Type type, int64_t rows, int64_t columns);

  Spread rows, columns;

protected:
  Multiplier(KernelEmitter &e, MultiplyUnit unit, Operand left, Operand right)
      : e(e), unit(unit), left(left), right(right),
        lane(e.getThread() % kWarpSize) {}
  virtual Values load(bool isLeft, Value base, Int depth) = 0;
  Value getAddress(const Operand &operand, Value base, Coordinate outer,
                   Coordinate depth);

  KernelEmitter &e;
  MultiplyUnit unit;
  Operand left, right;
  Int lane;
};

} // namespace kiln::codegen::cuda

#endif // KILN_LIB_CODEGEN_GPU_MULTIPLIER_H
