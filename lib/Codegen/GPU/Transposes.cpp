//===- Transposes.cpp - Elementwise kernels that read across rows ---------===//
//
// A block reads a square of each such input by its own rows into shared memory,
// and then computes by the output's rows, so both sides are coalesced. A row of
// the square is one bank longer than its data, so a column has no conflicts.
//
//===----------------------------------------------------------------------===//

#include "Generators.h"

#include "kiln/Codegen/Common/Arithmetic.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace kiln::codegen::cuda {

static constexpr int64_t kThreads = 256;
static constexpr int64_t kBankBytes = 4;
/// With a shorter side most of a tile is empty, and the cache does as well.
static constexpr int64_t kMinSide = 16;
static constexpr size_t kMaxStagedInputs = 4;
/// A longer body is not copied for each of a thread's elements.
static constexpr size_t kMaxUnrolledOps = 12;

namespace {
/// An input's tile in shared memory.
struct StagedInput {
  size_t input;
  int64_t offset, pitch;
};

struct Tiling {
  /// The loops along which the inputs and the output are contiguous.
  int64_t across, along;
  int64_t side;
  SmallVector<StagedInput> staged = {};
  int64_t sharedBytes = 0;
};
} // namespace

static std::optional<Tiling> findTiling(const LoopNest &nest) {
  int64_t along = nest.parallelCount - 1;
  auto isLong = [&](int64_t loop) {
    return mlir::getConstantIntValue(nest.sizes[loop]).value_or(kMinSide) >=
           kMinSide;
  };
  if (!nest.reductions.empty() || !isLong(along))
    return std::nullopt;
  ArrayRef<Stage::Input> inputs = nest.result.inputs;
  for (int64_t across : llvm::reverse(llvm::seq(along))) {
    auto crossing =
        llvm::filter_to_vector(llvm::seq(inputs.size()), [&](size_t i) {
          const std::optional<Access> &access = inputs[i].memory;
          return access && access->isTransposed(across, along);
        });
    if (crossing.empty() || !isLong(across))
      continue;
    crossing.truncate(std::min(crossing.size(), kMaxStagedInputs));
    // Narrow elements need a larger tile to keep as many bytes in flight.
    bool isSmall = llvm::all_of(crossing, [&](size_t i) {
      return inputs[i].memory->getElementBytes() < kBankBytes;
    });
    Tiling tiling{across, along, isSmall ? 2 * kWarpSize : kWarpSize};
    for (size_t i : crossing) {
      int64_t bytes = inputs[i].memory->getElementBytes();
      int64_t pitch = tiling.side + llvm::divideCeil(kBankBytes, bytes);
      tiling.staged.push_back({i, tiling.sharedBytes, pitch});
      tiling.sharedBytes += tiling.side * pitch * bytes;
    }
    return tiling;
  }
  return std::nullopt;
}

bool transposes(const LoopNest &nest) { return findTiling(nest).has_value(); }

static void emitTile(NestEmitter &n, const Tiling &tiling, ArrayRef<Int> grid) {
  KernelEmitter &e = n.e;
  const Stage &stage = n.nest.result;
  int64_t side = tiling.side, linesAtOnce = kThreads / side,
          trips = side / linesAtOnce;
  SmallVector<Int> corner = delinearize(e.getBlock(), grid);
  Int lane = e.getThread() % side;
  auto getLine = [&](Int trip) {
    return e.getThread() / side + trip * linesAtOnce;
  };
  // The point at a row and column of the output's tile, and whether it exists.
  auto locate = [&](Int row, Int column) {
    Point point = n.getPoint(corner);
    Value exists = e.getConstant(e.getBoolAttr(true));
    for (auto [loop, index] :
         {std::pair(tiling.across, row), std::pair(tiling.along, column)}) {
      point.indices[loop] = corner[loop] * side + index;
      if (!(n.sizes[loop] % side).is(0))
        exists = e.both(exists, e.isLess(point.indices[loop], n.sizes[loop]));
    }
    return std::pair(point, exists);
  };
  auto getType = [&](const StagedInput &staged) {
    return getMachineType(stage.inputs[staged.input].memory->getElementType());
  };
  auto getAddress = [&](const StagedInput &staged, Int row, Int column) {
    return e.advance(e.getSharedMemory(staged.offset), getType(staged),
                     column * staged.pitch + row);
  };

  for (const StagedInput &staged : tiling.staged) {
    Values values;
    for (int64_t trip : llvm::seq(trips)) {
      auto [point, exists] = locate(lane, getLine(trip));
      values.push_back(
          n.loadIf(exists, *stage.inputs[staged.input].memory, point));
    }
    for (int64_t trip : llvm::seq(trips))
      e.store(values[trip], getAddress(staged, lane, getLine(trip)));
  }
  e.barrier();

  bool isShort = stage.body->getOperations().size() <= kMaxUnrolledOps;
  e.unroll(0, trips, isShort ? trips : 1, {}, [&](Int trip, ValueRange) {
    auto [point, exists] = locate(getLine(trip), lane);
    e.when(exists, [&] {
      Values loaded(stage.inputs.size());
      for (const StagedInput &staged : tiling.staged)
        loaded[staged.input] =
            e.load(getType(staged), getAddress(staged, getLine(trip), lane));
      n.storeResult(point, {}, loaded);
    });
    return Values();
  });
}

void generateTransposes(Launcher &l, const LoopNest &nest) {
  Tiling tiling = *findTiling(nest);
  SmallVector<Int> grid = l.getSizes(nest.sizes);
  for (int64_t loop : {tiling.across, tiling.along})
    grid[loop] = ceilDiv(grid[loop], tiling.side);
  l.chooseWidth(hasNarrowIndices(l, nest), [&](bool isWide) {
    LaunchConfig config{.name = "tiles",
                        .blocks = product(grid),
                        .threads = kThreads,
                        .sharedBytes = tiling.sharedBytes,
                        .isWide = isWide};
    l.launch(config, [&](KernelEmitter &e) {
      NestEmitter n(e, nest);
      emitTile(n, tiling, grid);
    });
  });
}

} // namespace kiln::codegen::cuda
