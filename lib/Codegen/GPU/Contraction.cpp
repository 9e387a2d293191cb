//===- Contraction.cpp - Tiled matmul and convolution ---------------------===//
//
// A block computes one tile of the result, with the sums in its warps'
// registers. Tiles of both operands stream through a ring of stages in shared
// memory, several ahead of the one being multiplied. A convolution differs from
// a matmul only in where the copies read, so there is no im2col buffer.
//
// The sums then pass through shared memory, so that the epilogue is one short
// loop whose threads follow the output's rows.
//
//===----------------------------------------------------------------------===//

#include "ContractionPlan.h"
#include "Generators.h"

namespace kiln::codegen::cuda {

/// Consecutive blocks go down this many tiles before they move to the next
/// column. Those that run together then share rows and columns in L2.
static constexpr int64_t kTilesPerBand = 8;
/// The shared memory that the epilogue may take beyond what the pipeline has.
static constexpr int64_t kMaxStagingBytes = 68 << 10;
/// The rows for which a thread has the epilogue's inputs in flight at once.
static constexpr int64_t kRowsInFlight = 4;

namespace {

/// What one variant of a kernel moves at once.
struct Widths {
  int64_t leftBytes, rightBytes, outputLanes;
};

class ContractionGenerator {
public:
  ContractionGenerator(KernelEmitter &e, const LoopNest &nest,
                       const ContractionPlan &plan, Widths widths);
  /// A compact kernel trades some speed for a fraction of the code.
  void run(bool isCompact);

private:
  void findTile();
  Value getLeft(Int stage);
  Value getRight(Int stage);
  Int getNextStage(Int stage);
  void copyTiles(Int first, Int stage);
  Values multiplyInTurn(bool isCompact);
  Values multiplyAhead();
  void storeRows(const SharedTile &staged, Int firstStaged);

  KernelEmitter &e;
  NestEmitter n;
  const ContractionPlan &plan;
  Widths widths;
  Int terms;
  SmallVector<Int> batch;
  /// The block's place in the result, and the warp's in the block.
  Int firstRow, firstColumn, warpRow, warpColumn;
  std::optional<TileCopier> leftCopier, rightCopier;
  std::unique_ptr<Multiplier> multiplier;
};

} // namespace

/// Holds the sums of as many rows of warps as fit.
static SharedTile getStagingTile(const ContractionPlan &plan) {
  SharedTile tile = Multiplier::getSumTile(
      plan.unit.getSumType(), plan.rows.extent, plan.columns.extent);
  while (tile.getSize() >
         std::max(plan.stages * plan.getStageBytes(), kMaxStagingBytes))
    tile.rows /= 2;
  return tile;
}

ContractionGenerator::ContractionGenerator(KernelEmitter &e,
                                           const LoopNest &nest,
                                           const ContractionPlan &plan,
                                           Widths widths)
    : e(e), n(e, nest), plan(plan), widths(widths),
      terms(plan.rows.operand.moving.getSize()) {
  findTile();
  const Side &rows = plan.rows, &columns = plan.columns;
  leftCopier.emplace(e, rows.operand, batch, firstRow, plan.getTile(rows),
                     widths.leftBytes);
  rightCopier.emplace(e, columns.operand, batch, firstColumn,
                      plan.getTile(columns), widths.rightBytes);

  Int warp = e.getThread() / kWarpSize;
  warpRow =
      rows.warps == 1 ? 0 : warp / columns.warps * (rows.extent / rows.warps);
  warpColumn = warp % columns.warps * (columns.extent / columns.warps);
  auto getOperand = [&](const Side &side, Int first) {
    return Multiplier::Operand{plan.getTile(side), side.operand.runsAlongMoving,
                               first, side.extent / side.warps};
  };
  multiplier = Multiplier::create(e, plan.unit, getOperand(rows, warpRow),
                                  getOperand(columns, warpColumn));
}

void ContractionGenerator::findTile() {
  Int down = plan.rows.getTileCount(), across = plan.columns.getTileCount();
  SmallVector<Int> grid = plan.batchSizes;
  grid.push_back(down * across);
  batch = delinearize(e.getBlock(), grid);
  Int tile = batch.pop_back_val();

  Int row = tile, column = 0;
  if (!across.is(1)) {
    Int top = tile / (across * kTilesPerBand) * kTilesPerBand;
    Int height = (down % kTilesPerBand).is(0) ? kTilesPerBand
                                              : min(down - top, kTilesPerBand);
    Int within = tile - top * across;
    row = top + within % height;
    column = within / height;
  }
  firstRow = row * plan.rows.extent;
  firstColumn = column * plan.columns.extent;
}

/// A stage is known by its offset in bytes.
Value ContractionGenerator::getLeft(Int stage) {
  return e.advance(e.getSharedMemory(), e.getI8Type(), stage);
}

Value ContractionGenerator::getRight(Int stage) {
  return e.advance(getLeft(stage), e.getI8Type(),
                   plan.getTile(plan.rows).getSize());
}

Int ContractionGenerator::getNextStage(Int stage) {
  int64_t bytes = plan.getStageBytes();
  return e.select(e.isEqual(stage, (plan.stages - 1) * bytes), 0,
                  stage + bytes);
}

/// Tiles past the end are zeros, so every trip has a group of copies to count.
void ContractionGenerator::copyTiles(Int first, Int stage) {
  leftCopier->copy(first, getLeft(stage));
  rightCopier->copy(first, getRight(stage));
  commitCopies(e);
}

/// Each trip waits for a tile, starts to refill the stage of the one before,
/// and multiplies. Other warps cover the latency of shared memory.
Values ContractionGenerator::multiplyInTurn(bool isCompact) {
  int64_t ahead = plan.stages - 1;
  Values state = {e.getValue(0), e.getValue(ahead * plan.getStageBytes())};
  llvm::append_range(state, multiplier->getZeros());
  state = e.loop(0, terms, plan.depth, state, [&](Int first, ValueRange now) {
    e.keepRolled(first);
    Int stage = e.wrap(now[0]);
    waitForCopies(e, ahead - 1);
    e.barrier();
    copyTiles(first + ahead * plan.depth, e.wrap(now[1]));
    Values next = {e.getValue(getNextStage(stage)), now[0]};
    llvm::append_range(next, multiplier->multiplyTiles(
                                 getLeft(stage), getRight(stage), plan.depth,
                                 isCompact, now.drop_front(2)));
    return next;
  });
  return Values(ArrayRef(state).drop_front(2));
}

/// Tensor cores leave room for too few warps to cover any latency. So each step
/// first loads the operands of the next, which for the last means that the
/// barrier comes a step before the end of a tile.
Values ContractionGenerator::multiplyAhead() {
  int64_t ahead = plan.stages - 1, step = plan.unit.getStepDepth();
  size_t leftCount = 0;
  auto load = [&](Int stage, int64_t depth) {
    if (depth == 0) {
      waitForCopies(e, ahead - 1);
      e.barrier();
    }
    Values operands = multiplier->loadLeft(getLeft(stage), depth);
    leftCount = operands.size();
    llvm::append_range(operands, multiplier->loadRight(getRight(stage), depth));
    return operands;
  };

  Values state = {e.getValue(0), e.getValue(ahead * plan.getStageBytes())};
  llvm::append_range(state, load(0, 0));
  size_t firstSum = state.size();
  llvm::append_range(state, multiplier->getZeros());
  state = e.loop(0, terms, plan.depth, state, [&](Int first, ValueRange now) {
    e.keepRolled(first);
    Int stage = e.wrap(now[0]), nextStage = getNextStage(stage);
    Values operands = now.slice(2, firstSum - 2);
    Values sums = now.drop_front(firstSum);
    for (int64_t depth = step; depth <= plan.depth; depth += step) {
      Values coming =
          depth < plan.depth ? load(stage, depth) : load(nextStage, 0);
      if (depth == step)
        copyTiles(first + ahead * plan.depth, e.wrap(now[1]));
      ValueRange both = operands;
      sums = multiplier->multiply(both.take_front(leftCount),
                                  both.drop_front(leftCount), sums);
      operands = coming;
    }
    Values next = {e.getValue(nextStage), now[0]};
    llvm::append_range(next, operands);
    llvm::append_range(next, sums);
    return next;
  });
  return Values(ArrayRef(state).drop_front(firstSum));
}

/// Applies the epilogue to the sums in `staged`, whose first row is the block's
/// `firstStaged`. A thread keeps to one vector of columns.
void ContractionGenerator::storeRows(const SharedTile &staged,
                                     Int firstStaged) {
  int64_t lanes = widths.outputLanes, along = plan.columns.extent / lanes;
  int64_t across = plan.getThreads() / along;
  Int column = e.getThread() % along * lanes, row = e.getThread() / along;
  SmallVector<Int> indices(n.sizes.size());
  for (auto [loop, index] : llvm::zip(plan.batchLoops, batch))
    indices[loop] = index;
  // Sets the indices of `side`, and tells whether they are in the result.
  auto place = [&](const Side &side, Int position) {
    for (auto [loop, index] :
         llvm::zip(side.loops, side.operand.fixed.split(position)))
      indices[loop] = index;
    return (side.getSize() % side.extent).is(0)
               ? e.getConstant(e.getBoolAttr(true))
               : e.isLess(position, side.getSize());
  };
  Value hasColumn = place(plan.columns, firstColumn + column);

  const Stage &epilogue = n.nest.result;
  bool readsRows = llvm::any_of(epilogue.inputs, [&](const Stage::Input &x) {
    return x.memory && x.memory->dependsOn(plan.rows.loops.back());
  });
  int64_t count = readsRows ? std::min(kRowsInFlight, staged.rows / across) : 1;
  Type type = staged.type;
  if (lanes > 1)
    type = mlir::VectorType::get(lanes, type);
  e.when(hasColumn, [&] {
    e.loop(0, staged.rows, count * across, [&](Int first) {
      SmallVector<std::tuple<Point, Value, Values>, 0> pending;
      for (int64_t i : llvm::seq(count)) {
        Value hasRow =
            place(plan.rows, firstRow + firstStaged + row + first + i * across);
        Point point = n.getPoint(indices, plan.columns.loops.back(), lanes);
        pending.emplace_back(point, hasRow,
                             n.loadInputs(epilogue, point, hasRow));
      }
      Coordinate at = row + first;
      for (const auto &[point, hasRow, inputs] : pending) {
        Value sum =
            e.load(type, staged.getAddress(e, e.getSharedMemory(), at, column));
        e.when(hasRow, [&] { n.storeResult(point, sum, inputs); });
        at += across;
      }
    });
  });
}

void ContractionGenerator::run(bool isCompact) {
  e.loop(0, plan.stages - 1, 1, [&](Int stage) {
    copyTiles(stage * plan.depth, stage * plan.getStageBytes());
  });
  Values sums = plan.unit.usesTensorCores && !isCompact
                    ? multiplyAhead()
                    : multiplyInTurn(isCompact);
  waitForCopies(e, 0);

  SharedTile staged = getStagingTile(plan);
  e.loop(0, plan.rows.extent, staged.rows, [&](Int first) {
    e.keepRolled(first);
    e.barrier();
    Int row = warpRow - first;
    Value hasTurn =
        staged.rows == plan.rows.extent
            ? e.getConstant(e.getBoolAttr(true))
            : e.compare(mlir::arith::CmpIPredicate::ult, row, staged.rows);
    e.when(hasTurn, [&] {
      multiplier->store(sums, staged, e.getSharedMemory(), row, warpColumn);
    });
    e.barrier();
    storeRows(staged, first);
  });
}

bool generateContraction(Launcher &l, const LoopNest &nest) {
  std::optional<ContractionPlan> plan = ContractionPlan::get(l, nest);
  if (!plan)
    return false;
  auto getChunks = [&](const Side &side) {
    return Width(getBytes(plan->unit.type), kVectorBytes, [&](int64_t bytes) {
      return side.operand.allowsChunks(l, bytes);
    });
  };
  int64_t loop = plan->columns.loops.back();
  Width lanes(1, kVectorBytes / getBytes(plan->unit.getSumType()),
              [&](int64_t width) {
                return l.both(l.isMultiple(l.getSize(nest.sizes[loop]), width),
                              l.both(isAligned(l, nest.output, loop, width),
                                     isAligned(l, nest.result, loop, width)));
              });

  // Left to itself, ptxas spills to fit one more block on a multiprocessor.
  LaunchConfig config{
      .name = {},
      .blocks = product(plan->batchSizes) * plan->rows.getTileCount() *
                plan->columns.getTileCount(),
      .threads = plan->getThreads(),
      .sharedBytes = std::max(plan->stages * plan->getStageBytes(),
                              getStagingTile(*plan).getSize()),
      .minResidentBlocks = 1};
  Value isNarrow = hasNarrowIndices(l, nest);
  forEachTiledVariant(
      l, isNarrow, {getChunks(plan->rows), getChunks(plan->columns), lanes},
      [&](ArrayRef<int64_t> widths, bool isWide, bool isFallback) {
        config.name = plan->unit.getVariantName(
            {plan->rows.extent, plan->columns.extent, plan->depth}, isFallback);
        config.isWide = isWide;
        l.launch(config, [&](KernelEmitter &e) {
          ContractionGenerator(e, nest, *plan,
                               {widths[0], widths[1], widths[2]})
              .run(/*isCompact=*/isFallback || isWide);
        });
      });
  return true;
}

} // namespace kiln::codegen::cuda
