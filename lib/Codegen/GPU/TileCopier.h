//===- TileCopier.h - Tiles of an operand, from global to shared memory ---===//

#ifndef KILN_LIB_CODEGEN_GPU_TILECOPIER_H
#define KILN_LIB_CODEGEN_GPU_TILECOPIER_H

#include "SharedTile.h"

namespace kiln::codegen::cuda {

/// An operand as a matrix, each of whose two axes is some loops flattened. A
/// block keeps its place on the fixed axis, and steps along the moving one.
struct Matrix {
  struct Axis {
    SmallVector<Int> sizes, strides;

    Int getSize() const { return product(sizes); }
    /// The loops' indices at `position`, which may be past the end.
    SmallVector<Int> split(Int position) const;
  };
  /// An element is zero unless `output * step + tap * dilation - low` is in
  /// `[0, size)`. Those are loops of the fixed and the moving axis.
  struct Window {
    int64_t output, tap;
    int64_t step, dilation;
    Int low, size;
  };

  Value buffer;
  Int offset;
  SmallVector<Int> batchStrides;
  Axis fixed, moving;
  SmallVector<Window, 0> windows;
  /// Which axis a tile's rows follow: the one that is contiguous, if any is.
  bool runsAlongMoving = false;
  /// Whether elements past the end of the fixed axis must be zeros, as those
  /// past the end of the moving one are. Otherwise they are unspecified.
  bool fillsFixed = false;

  Type getElementType() const;
  /// Where the matrix for the indices `batch` starts.
  Int getOffset(ArrayRef<Int> batch) const;
  /// Whether tiles can be copied in chunks of `bytes`.
  Value allowsChunks(Launcher &l, int64_t bytes) const;
};

/// How many bytes or lanes a kernel can move at once.
struct Width {
  /// Tries `most`, and its halves down to `least`, which always holds.
  Width(int64_t least, int64_t most, function_ref<Value(int64_t)> holds);

  /// The most that always can be, and the most that can if `condition` holds.
  int64_t sure, best = 0;
  Value condition;
};

/// Calls `generate` for the variants that can run: one with 32-bit indices and
/// the best of `widths`, and one that assumes only what is known.
void forEachTiledVariant(
    Launcher &l, Value isNarrow, ArrayRef<Width> widths,
    function_ref<void(ArrayRef<int64_t> widths, bool isWide, bool isFallback)>
        generate);

/// Shares out the copying of tiles among the threads of a block.
class TileCopier {
public:
  /// Tiles start at `firstFixed` in the matrix for the indices `batch`.
  TileCopier(KernelEmitter &e, const Matrix &matrix, ArrayRef<Int> batch,
             Int firstFixed, const SharedTile &tile, int64_t chunkBytes);

  /// Starts to copy the tile that begins at `firstMoving`, a multiple of its
  /// extent, to `target`. It is there after `commitCopies`, `waitForCopies` and
  /// a barrier.
  void copy(Int firstMoving, Value target);

private:
  /// What a position on one axis adds to an address, and to each window.
  struct Part {
    Int offset;
    SmallVector<Int, 2> coordinates;
    /// Null if it is known to hold.
    Value isInside;
    /// Of a chunk that starts here, if it is inside.
    Int bytes;
  };
  struct Chunk {
    Coordinate row, column;
    Value source, isInside;
    Int bytes;
  };

  Part locateFixed(Int shift);
  Part locateMoving(Int first, Int shift, Int &invariantOffset);
  Chunk locate(Int firstMoving, Coordinate row, Coordinate column);
  void copyChunks(ArrayRef<Chunk> chunks, Value target);

  KernelEmitter &e;
  const Matrix &matrix;
  SharedTile tile;
  int64_t chunkBytes, chunkElements, fixedExtent, movingExtent;
  Value start;
  Int firstFixed;
};

/// Ends a group of copies.
void commitCopies(KernelEmitter &e);
/// Waits for all of this thread's groups but the last `pending`.
void waitForCopies(KernelEmitter &e, int64_t pending);

} // namespace kiln::codegen::cuda

#endif // KILN_LIB_CODEGEN_GPU_TILECOPIER_H
