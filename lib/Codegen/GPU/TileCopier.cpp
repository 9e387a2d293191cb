//===- TileCopier.cpp - Tiles of an operand, from global to shared memory -===//
//
// `cp.async` moves a chunk of 4, 8 or 16 aligned bytes without a register, and
// fills with zeros whatever it is told not to read. That serves for edges and
// for a convolution's padding, so neither needs a branch.
//
// An address is a part that is the same for every tile, which LLVM moves out of
// the main loop, plus a part that is mostly the same for the whole block.
//
//===----------------------------------------------------------------------===//

#include "TileCopier.h"

#include "kiln/Codegen/Common/Arithmetic.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace NVVM = mlir::NVVM;

namespace kiln::codegen::cuda {

static constexpr int64_t kMinAsyncBytes = 4;
/// The small chunks that a thread has in flight at once.
static constexpr int64_t kChunksPerTrip = 4;

static Int dot(ArrayRef<Int> indices, ArrayRef<Int> strides) {
  Int sum = 0;
  for (auto [index, stride] : llvm::zip_equal(indices, strides))
    sum = sum + index * stride;
  return sum;
}

static bool isKnownMultiple(Launcher &l, Int number, int64_t factor) {
  return llvm::isPowerOf2_64(factor)
             ? getKnown(l.isMultiple(number, factor)) == true
             : (number % factor).is(0);
}

//===----------------------------------------------------------------------===//
// Matrices and variants
//===----------------------------------------------------------------------===//

SmallVector<Int> Matrix::Axis::split(Int position) const {
  return delinearize(position, llvm::map_to_vector(sizes, [](Int size) {
                       return max(size, 1);
                     }));
}

Type Matrix::getElementType() const {
  return cast<mlir::MemRefType>(buffer.getType()).getElementType();
}

Int Matrix::getOffset(ArrayRef<Int> batch) const {
  return offset + dot(batch, batchStrides);
}

Value Matrix::allowsChunks(Launcher &l, int64_t bytes) const {
  int64_t width = bytes / getBytes(getElementType());
  const Axis &run = runsAlongMoving ? moving : fixed;
  auto slides = [&](const Window &window) {
    return (runsAlongMoving ? window.tap : window.output) ==
           std::ssize(run.sizes) - 1;
  };
  if (!run.strides.back().is(1) || llvm::any_of(windows, slides))
    return l.getConstant(l.getBoolAttr(false));

  SmallVector<Int> steps(ArrayRef(run.strides).drop_back());
  llvm::append_range(steps, (runsAlongMoving ? fixed : moving).strides);
  llvm::append_range(steps, batchStrides);
  steps.push_back(offset);
  // A fixed axis may end within a chunk, as padded weights do.
  if (runsAlongMoving || run.sizes.size() > 1 || !run.getSize().asConstant())
    steps.push_back(run.sizes.back());
  Value result = l.isAligned(buffer, bytes);
  for (Int step : steps)
    result = l.both(result, l.isMultiple(step, width));
  return result;
}

Width::Width(int64_t least, int64_t most, function_ref<Value(int64_t)> holds) {
  for (sure = most; sure > least; sure /= 2) {
    Value fits = holds(sure);
    if (getKnown(fits) == true)
      break;
    if (!getKnown(fits) && !condition) {
      best = sure;
      condition = fits;
    }
  }
  best = std::max(best, sure);
}

void forEachTiledVariant(
    Launcher &l, Value isNarrow, ArrayRef<Width> widths,
    function_ref<void(ArrayRef<int64_t>, bool, bool)> generate) {
  Value isBest = isNarrow;
  SmallVector<int64_t> best, sure;
  for (const Width &width : widths) {
    isBest = l.both(isBest, width.condition);
    best.push_back(width.best);
    sure.push_back(width.sure);
  }
  l.choose(
      isBest, [&] { generate(best, /*isWide=*/false, /*isFallback=*/false); },
      [&] { generate(sure, getKnown(isNarrow) != true, !getKnown(isBest)); });
}

//===----------------------------------------------------------------------===//
// Copying
//===----------------------------------------------------------------------===//

TileCopier::TileCopier(KernelEmitter &e, const Matrix &matrix,
                       ArrayRef<Int> batch, Int firstFixed,
                       const SharedTile &tile, int64_t chunkBytes)
    : e(e), matrix(matrix), tile(tile), chunkBytes(chunkBytes),
      chunkElements(chunkBytes / getBytes(tile.type)),
      fixedExtent(matrix.runsAlongMoving ? tile.rows : tile.columns),
      movingExtent(matrix.runsAlongMoving ? tile.columns : tile.rows),
      start(e.advance(e.lookUp(matrix.buffer), getMachineType(tile.type),
                      matrix.getOffset(batch))),
      firstFixed(firstFixed) {}

TileCopier::Part TileCopier::locateFixed(Int shift) {
  Part part;
  part.bytes = chunkBytes;
  Int size = matrix.fixed.getSize(), position = firstFixed + shift;
  int64_t width = matrix.runsAlongMoving ? 1 : chunkElements;
  bool endsInChunk = size.asConstant().value_or(0) % width != 0;
  bool endsInTile = !isKnownMultiple(e.l, size, fixedExtent);
  if (endsInChunk)
    part.bytes = min(max(size - position, 0), width) * getBytes(tile.type);
  else if (endsInTile && matrix.fillsFixed)
    part.isInside = e.isLess(position, size);
  else if (endsInTile) // Reading the last row again needs no predicate in the
                       // loop.
    position = min(position, size - width);

  SmallVector<Int> indices = matrix.fixed.split(position);
  part.offset = dot(indices, matrix.fixed.strides);
  for (const Matrix::Window &window : matrix.windows)
    part.coordinates.push_back(indices[window.output] * window.step -
                               window.low);
  return part;
}

TileCopier::Part TileCopier::locateMoving(Int first, Int shift,
                                          Int &invariantOffset) {
  const Matrix::Axis &axis = matrix.moving;
  Int size = axis.getSize();
  Part part;
  part.isInside = isKnownMultiple(e.l, size, movingExtent)
                      ? e.isLess(first, size)
                      : e.isLess(shift, size - first);
  // A tile within one run of the innermost loop is the same for every thread.
  if (axis.sizes.size() == 1 ||
      isKnownMultiple(e.l, axis.sizes.back(), movingExtent))
    invariantOffset = invariantOffset + shift * axis.strides.back();
  else
    first = first + shift;
  SmallVector<Int> indices = axis.split(first);
  part.offset = dot(indices, axis.strides);
  for (const Matrix::Window &window : matrix.windows)
    part.coordinates.push_back(indices[window.tap] * window.dilation);
  return part;
}

TileCopier::Chunk TileCopier::locate(Int firstMoving, Coordinate row,
                                     Coordinate column) {
  bool along = matrix.runsAlongMoving;
  Part fixed = locateFixed((along ? row : column).get());
  Part moving =
      locateMoving(firstMoving, (along ? column : row).get(), fixed.offset);
  Value isInside = e.both(fixed.isInside, moving.isInside);
  for (auto [window, x, y] :
       llvm::zip(matrix.windows, fixed.coordinates, moving.coordinates))
    isInside = e.both(isInside, e.compare(mlir::arith::CmpIPredicate::ult,
                                          x + y, window.size));
  Type type = getMachineType(tile.type);
  Value source =
      e.advance(e.advance(start, type, fixed.offset), type, moving.offset);
  return {row, column, source, isInside, fixed.bytes};
}

void TileCopier::copyChunks(ArrayRef<Chunk> chunks, Value target) {
  auto getAddress = [&](const Chunk &chunk) {
    return tile.getAddress(e, target, chunk.row, chunk.column);
  };
  if (chunkBytes >= kMinAsyncBytes) {
    // Only a whole vector can bypass L1.
    auto cache = chunkBytes == kVectorBytes ? NVVM::LoadCacheModifierKind::CG
                                            : NVVM::LoadCacheModifierKind::CA;
    for (const Chunk &chunk : chunks) {
      Value bytes = e.resize(
          e.getValue(e.select(chunk.isInside, chunk.bytes, 0)), e.getI32Type());
      NVVM::CpAsyncOp::create(e, getAddress(chunk), chunk.source,
                              uint32_t(chunkBytes), cache, bytes);
    }
    return;
  }
  Type type = getMachineType(tile.type);
  Values loaded;
  for (const Chunk &chunk : chunks)
    loaded.push_back(e.when(chunk.isInside, getInteger(e, type, 0), [&] {
      return Values{e.load(type, chunk.source)};
    })[0]);
  for (auto [chunk, value] : llvm::zip(chunks, loaded))
    e.store(value, getAddress(chunk));
}

void TileCopier::copy(Int firstMoving, Value target) {
  // Neighbouring threads cover a line, or more if there are few rows.
  int64_t threads = e.config.threads, perRow = tile.columns / chunkElements;
  int64_t wanted = std::max(kLineBytes / chunkBytes, threads / tile.rows);
  // A line may have more chunks than a small block has threads.
  int64_t along = int64_t(llvm::MinAlign(perRow | threads, wanted));
  int64_t across = threads / along, columnStep = along * chunkElements;
  Coordinate row = e.getThread() / along;
  Coordinate column = e.getThread() % along * chunkElements;

  auto copyRows = [&](Int first, int64_t end, Coordinate at) {
    SmallVector<Chunk> chunks;
    for (int64_t shift = 0; shift < end; shift += across)
      chunks.push_back(locate(firstMoving, row + first + shift, at));
    copyChunks(chunks, target);
  };
  auto copyAll = [&] {
    // The addresses of many small chunks would not fit in registers.
    if (chunkBytes == kVectorBytes) {
      for (int64_t shift = 0; shift < tile.columns; shift += columnStep)
        copyRows(0, tile.rows, column + shift);
      return;
    }
    int64_t rowStep = std::min(across * kChunksPerTrip, tile.rows);
    e.loop(0, tile.columns, columnStep, [&](Int shift) {
      e.keepRolled(shift);
      e.loop(0, tile.rows, rowStep, [&](Int first) {
        e.keepRolled(first);
        copyRows(first, rowStep, column + shift);
      });
    });
  };
  if (across > tile.rows)
    e.when(e.isLess(row.get(), tile.rows), copyAll);
  else
    copyAll();
}

void commitCopies(KernelEmitter &e) { NVVM::CpAsyncCommitGroupOp::create(e); }

void waitForCopies(KernelEmitter &e, int64_t pending) {
  NVVM::CpAsyncWaitGroupOp::create(e, uint32_t(pending));
}

} // namespace kiln::codegen::cuda
