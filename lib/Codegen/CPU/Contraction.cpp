//===- Contraction.cpp - Register-blocked matmul and convolution ----------===//
//
// The result is cut into tiles of a few rows by a few vectors. A tile stays in
// registers through the whole reduction and the epilogue. Each step broadcasts
// a little of A for each row, and multiplies it by a run of B's columns.
//
// Rows are all the loops that B does not follow, flattened, so a tile of a
// convolution may span image rows. Each row has its own pointer into A, which
// for a tap in the padding points at zeros: there is no im2col buffer.
//
// A panel of B that is too deep for L2 is taken in slices, and between those
// the tiles wait on the stack. The order of each sum stays the same.
//
//===----------------------------------------------------------------------===//

#include "ContractionPlan.h"
#include "Generators.h"
#include "PackedLevels.h"

using namespace mlir;

namespace kiln::codegen::cpu {

/// A tile of fewer steps is done before a prefetch could be.
static constexpr int64_t kMinDepthToPrefetch = 32;

/// How many bytes ahead a panel's only tile prefetches.
static constexpr int64_t kLoneTileLead = 1024;

/// An activation is a long chain of instructions, so several vectors take
/// turns.
static constexpr int64_t kEpiloguesAtOnce = 6;

namespace {

class ContractionGenerator : ContractionPlan {
public:
  ContractionGenerator(NestEmitter &n, const Factors &factors)
      : ContractionPlan(n, factors), aType(getMachineType(a.getElementType())) {
  }

  void run();

private:
  /// What the tiles of one panel of B share.
  struct Panel {
    /// The batch indices, and the first column.
    SmallVector<Int> indices;
    SmallVector<Lanes> vectors;
    /// A pointer into each array of B.
    Values data;
    /// The part of the run that is being done.
    Range slice;
  };
  /// The part of the next slice or panel that a tile prefetches.
  struct Prefetch {
    Value data;
    Int bytesPerStep;
    /// What there are instructions for.
    int64_t mostBytesPerStep = 0;
  };

  void emitItem(ArrayRef<Int> item);
  void emitSlice(const Panel &panel, Range tiles);
  Prefetch planPrefetch(const Panel &panel, Int place, int64_t rows);
  void emitTile(const Panel &panel, Int firstRow, int64_t rows,
                Prefetch prefetch, Value waiting);
  void prefetchEpilogue(const Panel &panel,
                        ArrayRef<SmallVector<Int>> rowIndices);
  void storeTile(const Panel &panel, Int firstRow,
                 ArrayRef<SmallVector<Int>> rowIndices, ValueRange sums);
  SmallVector<Range> getTaps(ArrayRef<SmallVector<Int>> rowIndices);
  Value getRowPointer(ArrayRef<Int> row, Value start, ArrayRef<Int> tap);
  Values advanceColumns(ValueRange columns,
                        function_ref<Int(const Access &)> getDistance);
  Values emitRun(const Panel &panel, ValueRange rowPointers, ValueRange columns,
                 Prefetch prefetch, ValueRange sums);

  Type aType;
  Value waitingTiles;
};

} // namespace

/// Brings the line at `offset` bytes from `pointer` into L2.
static void emitPrefetch(Emitter &e, Value pointer, Int offset) {
  LLVM::Prefetch::create(e, e.advance(pointer, e.getI8Type(), offset), /*rw=*/0,
                         /*hint=*/2, /*cache=*/1);
}

Values ContractionGenerator::advanceColumns(
    ValueRange columns, function_ref<Int(const Access &)> getDistance) {
  Values advanced;
  for (auto [pointer, access] : llvm::zip_equal(columns, factors.b))
    advanced.push_back(e.advance(pointer,
                                 getMachineType(access->getElementType()),
                                 getDistance(*access)));
  return advanced;
}

Values ContractionGenerator::emitRun(const Panel &panel, ValueRange rowPointers,
                                     ValueRange columns, Prefetch prefetch,
                                     ValueRange sums) {
  auto emitSteps = [&](Int first, int64_t count, ValueRange current) {
    Values next = current, rows = rowPointers, run = columns;
    for (int64_t step : llvm::seq(count)) {
      Int steps = step == 0 ? first : 1;
      for (Value &row : rows)
        row = e.advance(row, aType, steps * e.getSize(a.strides[runLoop]));
      run = advanceColumns(run, [&](const Access &access) {
        return steps * e.getSize(access.strides[runLoop]);
      });
      multiplier.emitStep(rows, run, panel.vectors, next);
    }
    return next;
  };

  Int length = n.sizes[runLoop];
  Int whole = length - length % unroll;
  int64_t bytesAhead = unroll * prefetch.mostBytesPerStep;
  Int end = sliceDepth ? min(panel.slice.end, whole) : whole;
  Values values = e.loop(
      panel.slice.begin, end, unroll, sums, [&](Int k, ValueRange current) {
        if (prefetch.data)
          for (int64_t offset = 0; offset < bytesAhead; offset += kCacheLine)
            emitPrefetch(e, prefetch.data, k * prefetch.bytesPerStep + offset);
        return emitSteps(k, unroll, current);
      });
  auto emitRest = [&] {
    return e.unroll(
        whole, length, unroll, values,
        [&](Int k, ValueRange current) { return emitSteps(k, 1, current); });
  };
  return sliceDepth ? e.when(e.isLess(whole, panel.slice.end), values, emitRest)
                    : emitRest();
}

/// The loops around the run, less the taps that are in the padding for all of a
/// tile's rows. In a small image, many tiles lie along the top or the bottom.
SmallVector<Range>
ContractionGenerator::getTaps(ArrayRef<SmallVector<Int>> rowIndices) {
  SmallVector<Range> taps = n.getReductionRanges();
  taps.truncate(runLoop - n.nest.parallelCount);
  for (const WindowAxis &axis : a.windowAxes) {
    // A tile's rows differ along the last axis.
    if (rowLoops.empty() || axis.outputLoop == rowLoops.back())
      continue;
    Int first = rowIndices.front()[axis.outputLoop];
    Int last = rowIndices.back()[axis.outputLoop];
    // The index starts again where the tile runs on into another image.
    if (axis.outputLoop != rowLoops.front())
      for (ArrayRef<Int> indices : rowIndices) {
        first = min(first, indices[axis.outputLoop]);
        last = max(last, indices[axis.outputLoop]);
      }
    taps[axis.tapLoop - n.nest.parallelCount] = {
        n.getValidTaps(axis, last).begin, n.getValidTaps(axis, first).end};
  }
  return taps;
}

/// The run of A for the output at `row`, which begins at `start` for the first
/// tap, or zeros if `tap` is in the padding.
Value ContractionGenerator::getRowPointer(ArrayRef<Int> row, Value start,
                                          ArrayRef<Int> tap) {
  Int offset = 0;
  for (int64_t loop : llvm::seq(n.nest.parallelCount, runLoop))
    offset = offset + tap[loop] * e.getSize(a.strides[loop]);
  Value isInside;
  for (const WindowAxis &axis : a.windowAxes) {
    Int shift = tap[axis.tapLoop] * axis.dilation;
    offset = offset + shift * e.getSize(axis.stride);
    Int first = row[axis.outputLoop] * axis.step - e.getSize(axis.low);
    Value inRange = e.compare(arith::CmpIPredicate::ult, first + shift,
                              e.getSize(axis.size));
    isInside = isInside ? arith::AndIOp::create(e, isInside, inRange) : inRange;
  }
  Value pointer = e.advance(start, aType, offset);
  if (!isInside)
    return pointer;
  // Where the run's length is not known, the padding was made explicit.
  int64_t bytes = *n.sizes[runLoop].asConstant() * rowStepBytes;
  Value zeros = LLVM::AddressOfOp::create(e, e.module.getZeros(bytes));
  return arith::SelectOp::create(e, isInside, pointer, zeros);
}

/// A tile's rows are too short for the CPU to see a stream in them. What the
/// epilogue reads and writes can arrive while the sums are made.
void ContractionGenerator::prefetchEpilogue(
    const Panel &panel, ArrayRef<SmallVector<Int>> rowIndices) {
  Int bytes = rowCount * columnCount * n.nest.output.getElementBytes();
  if (depth.asConstant().value_or(INT64_MAX) < kMinDepthToPrefetch ||
      bytes.asConstant().value_or(INT64_MAX) < e.target.l2Bytes / 4)
    return;
  SmallVector<const Access *> accesses = {&n.nest.output};
  for (const Stage::Input &input : n.nest.result.inputs)
    if (input.memory && !rowLoops.empty() &&
        input.memory->dependsOn(rowLoops.back()))
      accesses.push_back(&*input.memory);
  for (const Access *access : accesses) {
    if (!access->isContiguousAlong(columnLoop))
      continue;
    int64_t rowBytes = std::ssize(panel.vectors) * n.width *
                       access->getElementType().getIntOrFloatBitWidth() / 8;
    for (ArrayRef<Int> indices : rowIndices)
      for (int64_t offset = 0; offset < rowBytes; offset += kCacheLine)
        emitPrefetch(e, n.getAddress(*access, indices), offset);
  }
}

void ContractionGenerator::emitTile(const Panel &panel, Int firstRow,
                                    int64_t rows, Prefetch prefetch,
                                    Value waiting) {
  bool mayOverhang = !rowCount.asConstant();
  SmallVector<SmallVector<Int>> rowIndices(rows, panel.indices);
  Values starts;
  for (auto [i, indices] : llvm::enumerate(rowIndices)) {
    Int row = firstRow + int64_t(i);
    if (mayOverhang && i > 0)
      row = min(row, rowCount - 1);
    for (auto [loop, index] : llvm::zip(rowLoops, delinearize(row, rowSizes)))
      indices[loop] = index;
    starts.push_back(n.getAddress(a, indices));
    // Strength reduction would clamp the row again in the innermost loop.
    if (mayOverhang)
      starts.back() = hideFromOptimizer(e, starts.back(), 'r');
  }

  prefetchEpilogue(panel, rowIndices);
  SmallVector<Range> taps = getTaps(rowIndices);
  Values sums(rows * panel.vectors.size(), n.getIdentity(n.nest.reductions[0]));
  Type vectorType = sums.front().getType();
  sums = e.when(e.isLess(0, panel.slice.begin), sums, [&] {
    Values earlier;
    for (int64_t i : llvm::seq(std::ssize(sums)))
      earlier.push_back(e.load(vectorType, e.advance(waiting, vectorType, i)));
    return earlier;
  });
  sums = n.forEachIndex(
      SmallVector<Int>(n.sizes.size()), n.nest.parallelCount, taps,
      /*maxCopies=*/1, sums, [&](ArrayRef<Int> tap, ValueRange current) {
        Values rowPointers;
        for (auto [indices, start] : llvm::zip(rowIndices, starts))
          rowPointers.push_back(getRowPointer(indices, start, tap));
        auto getOffset = [&](const Access &access) {
          return n.getPosition(access, tap) - e.getSize(access.offset);
        };
        Prefetch ahead = prefetch;
        if (ahead.data)
          ahead.data =
              e.advance(ahead.data, e.getI8Type(),
                        getOffset(b) / (stepBytes / b.getElementBytes()) *
                            ahead.bytesPerStep);
        return emitRun(panel, rowPointers,
                       advanceColumns(panel.data, getOffset), ahead, current);
      });

  if (!waiting)
    return storeTile(panel, firstRow, rowIndices, sums);
  e.when(e.isLess(panel.slice.end, depth), [&] {
    for (auto [i, sum] : llvm::enumerate(sums))
      e.store(sum, e.advance(waiting, vectorType, int64_t(i)));
  });
  e.when(e.isLess(depth - 1, panel.slice.end),
         [&] { storeTile(panel, firstRow, rowIndices, sums); });
}

void ContractionGenerator::storeTile(const Panel &panel, Int firstRow,
                                     ArrayRef<SmallVector<Int>> rowIndices,
                                     ValueRange sums) {
  bool mayOverhang = !rowCount.asConstant();
  int64_t vectors = std::ssize(panel.vectors);
  std::optional<PackedLevels> levels =
      vectors > 1 && panel.vectors.back().isFull() ? PackedLevels::match(n)
                                                   : std::nullopt;
  auto storeRow = [&](int64_t i) {
    ValueRange row = sums.slice(i * vectors, vectors);
    if (levels)
      return levels->store({rowIndices[i], columnLoop, panel.vectors[0]}, row);
    e.interleave(vectors, [&](int64_t j) {
      Lanes lanes = panel.vectors[j];
      Point point{rowIndices[i], columnLoop, lanes};
      point.indices[columnLoop] = point.indices[columnLoop] + j * n.width;
      e.when(e.isLess(0, lanes.active), [&] { n.storeResult(point, row[j]); });
    });
  };
  int64_t rows = std::ssize(rowIndices);
  int64_t together =
      mayOverhang ? 1 : std::max<int64_t>(1, kEpiloguesAtOnce / vectors);
  for (int64_t i = 0; i < rows; i += together) {
    if (mayOverhang && i > 0)
      e.when(e.isLess(firstRow + i, rowCount), [&] { storeRow(i); });
    else
      e.interleave(std::min(together, rows - i),
                   [&](int64_t next) { storeRow(i + next); });
  }
}

/// Weights come from memory, so the tiles of a block share out fetching what is
/// next. This is the share of the tile at `place`.
ContractionGenerator::Prefetch
ContractionGenerator::planPrefetch(const Panel &panel, Int place,
                                   int64_t rows) {
  if (!prefetches)
    return {};
  Int end = sliceDepth ? panel.slice.end : depth;
  Int bytesPerStep = ceilDiv(stepBytes, tilesPerBlock);
  Int share = place * (end - panel.slice.begin) - panel.slice.begin;
  Int offset = end * stepBytes + share * bytesPerStep;
  std::optional<int64_t> most = bytesPerStep.asConstant();
  if (!most) {
    // A tall tile has the instructions for half a panel. Alone it fetches only
    // what it is reading, since gaps would defeat the CPU's own prefetching. A
    // short one, as in decoding, stays just ahead of itself.
    bool isShort = rows < tallRows;
    most = isShort ? stepBytes : stepBytes / 2;
    offset =
        e.select(e.isLess(1, tileCount), offset, isShort ? kLoneTileLead : 0);
  }
  return {e.advance(panel.data.front(), e.getI8Type(), offset), bytesPerStep,
          *most};
}

void ContractionGenerator::emitSlice(const Panel &panel, Range tiles) {
  auto emit = [&](Int tile, Int firstRow, int64_t rows) {
    emitTile(
        panel, firstRow, rows, planPrefetch(panel, tile - tiles.begin, rows),
        sliceDepth
            ? e.advance(waitingTiles, e.getI8Type(),
                        (tile - tiles.begin) * tallRows *
                            (std::ssize(panel.vectors) * e.target.vectorBytes))
            : nullptr);
  };
  e.loop(tiles.begin, min(tiles.end, tallTiles), 1,
         [&](Int tile) { emit(tile, tile * tallRows, tallRows); });
  if (shortRows == 0 || (tileCount - tallTiles).is(0))
    return;
  e.loop(max(tiles.begin, tallTiles), tiles.end, 1, [&](Int tile) {
    emit(tile, tallTiles * tallRows + (tile - tallTiles) * shortRows,
         shortRows);
  });
}

void ContractionGenerator::emitItem(ArrayRef<Int> item) {
  Int firstTile = item[batchLoops.size()] * tilesPerBlock, index = item.back();
  Range tiles = {firstTile, min(firstTile + tilesPerBlock, tileCount)};

  auto emitColumns = [&](Int columns) {
    Panel panel;
    panel.indices.resize(n.sizes.size());
    for (auto [loop, batch] : llvm::zip(batchLoops, item))
      panel.indices[loop] = batch;
    panel.indices[columnLoop] = index * panelWidth;
    for (const Access *access : factors.b)
      panel.data.push_back(n.getAddress(*access, panel.indices));
    for (int64_t first = 0; first < columns.asConstant().value_or(panelWidth);
         first += n.width)
      panel.vectors.push_back({n.width, min(columns - first, n.width)});
    panel.slice = {0, n.sizes[runLoop]};
    if (sliceDepth == 0)
      return emitSlice(panel, tiles);
    e.loop(0, depth, sliceDepth, [&](Int first) {
      panel.slice = {first, min(first + sliceDepth, depth)};
      emitSlice(panel, tiles);
    });
  };
  if (sliceDepth)
    waitingTiles = e.allocateBytes(kMaxWaitingBytes);
  Int fullPanels = columnCount / panelWidth, rest = columnCount % panelWidth;
  if (rest.is(0) || fullPanels.is(0))
    return emitColumns(rest.is(0) ? panelWidth : rest);
  e.when(e.isLess(index, fullPanels), [&] { emitColumns(panelWidth); });
  e.when(e.isLess(fullPanels - 1, index), [&] { emitColumns(rest); });
}

void ContractionGenerator::run() {
  SmallVector<Int> grid;
  for (int64_t loop : batchLoops)
    grid.push_back(n.sizes[loop]);
  grid.append({ceilDiv(tileCount, tilesPerBlock), panelCount});
  // Two multiply-adds a cycle, and an epilogue worth a few steps.
  int64_t cyclesPerStep = std::max<int64_t>(
      tallRows * panelWidth / n.width * multiplier.countInstructions() / 2, 1);
  Int cycles = tilesPerBlock * (depth + 4) * cyclesPerStep;
  e.forEachItem(grid, cycles, [&](ArrayRef<Int> item) { emitItem(item); });
}

bool isContraction(const LoopNest &nest) {
  return Factors::match(nest).has_value();
}

void generateContraction(NestEmitter &n) {
  Factors factors = *Factors::match(n.nest);
  ContractionGenerator(n, factors).run();
}

} // namespace kiln::codegen::cpu
