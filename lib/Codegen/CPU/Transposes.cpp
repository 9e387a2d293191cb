//===- Transposes.cpp - Elementwise kernels that read across rows ---------===//
//
// When an input is contiguous along one loop and the output along another, a
// square block of the input is loaded by rows and transposed in registers. One
// element at a time would use a small part of each cache line that it fetched.
//
//===----------------------------------------------------------------------===//

#include "Generators.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace kiln::codegen::cpu {

/// The input rows that a work item reads side by side. More would evict each
/// other when their stride is a power of two.
static constexpr int64_t kRowsPerItem = 32;

/// The body is copied once for each lane, and a long one hides the loads
/// anyway.
static constexpr size_t kMaxBodyOps = 12;

static bool isTransposed(const Stage::Input &input, int64_t across,
                         int64_t along) {
  return input.memory && input.memory->isTransposed(across, along);
}

/// The loop along which some input is contiguous and the output is not.
static std::optional<int64_t> findCrossLoop(const NestEmitter &n) {
  const Stage &stage = n.nest.result;
  int64_t along = n.nest.parallelCount - 1;
  auto fillsVector = [&](int64_t loop) {
    return n.sizes[loop].asConstant().value_or(n.width) >= n.width;
  };
  if (!n.nest.reductions.empty() || !fillsVector(along) ||
      stage.body->getOperations().size() > kMaxBodyOps)
    return std::nullopt;
  for (int64_t across : llvm::reverse(llvm::seq(along)))
    for (const Stage::Input &input : stage.inputs)
      if (fillsVector(across) && isTransposed(input, across, along))
        return across;
  return std::nullopt;
}

bool transposes(const NestEmitter &n) { return findCrossLoop(n).has_value(); }

static void emitBlock(NestEmitter &n, const Point &corner, int64_t across) {
  int64_t along = *corner.vectorLoop;
  ArrayRef<Stage::Input> inputs = n.nest.result.inputs;
  SmallVector<Values> loaded(n.width, Values(inputs.size()));
  for (auto [index, input] : llvm::enumerate(inputs)) {
    if (!isTransposed(input, across, along))
      continue;
    Values rows;
    for (int64_t lane : llvm::seq(n.width)) {
      Point point = corner;
      point.indices[along] = corner.indices[along] + lane;
      point.vectorLoop = across;
      rows.push_back(n.load(*input.memory, point));
    }
    transposeBlock(n.e, rows);
    for (auto [values, row] : llvm::zip(loaded, rows))
      values[index] = row;
  }
  for (auto [row, values] : llvm::enumerate(loaded)) {
    Point point = corner;
    point.indices[across] = corner.indices[across] + int64_t(row);
    n.storeResult(point, /*reduced=*/{}, values);
  }
}

void generateTransposes(NestEmitter &n) {
  KernelEmitter &e = n.e;
  int64_t across = *findCrossLoop(n), along = n.nest.parallelCount - 1;
  // The cross loop changes fastest from item to item, so rows are read in
  // order.
  SmallVector<Int> grid = n.sizes;
  grid[across] = 1;
  grid[along] = ceilDiv(n.sizes[along], kRowsPerItem);
  grid.push_back(ceilDiv(n.sizes[across], n.width));
  Int cycles = min(n.sizes[along], kRowsPerItem) * (n.estimateCycles() + 2);

  e.forEachItem(grid, cycles, [&](ArrayRef<Int> item) {
    SmallVector<Int> indices(item.drop_back());
    Int first = indices[across] = item.back() * n.width;
    Int begin = item[along] * kRowsPerItem;
    Int end = min(begin + kRowsPerItem, n.sizes[along]);
    Int last = min(first + n.width, n.sizes[across]);

    Int blocksEnd =
        e.select(e.isLess(last, first + n.width), begin, end - end % n.width);
    e.loop(begin, blocksEnd, n.width, [&](Int index) {
      Point corner{indices, along, {n.width, n.width}};
      corner.indices[along] = index;
      emitBlock(n, corner, across);
    });

    // The edges are gathered lane by lane.
    if ((n.sizes[along] % n.width).is(0) && (n.sizes[across] % n.width).is(0))
      return;
    e.when(e.isLess(blocksEnd, end), [&] {
      e.loop(first, last, 1, [&](Int index) {
        indices[across] = index;
        n.forEachVector(indices, along, {blocksEnd, end}, 1, {},
                        [&](ArrayRef<Point> points, ValueRange) {
                          n.storeResult(points.front(), {});
                          return Values();
                        });
      });
    });
  });
}

} // namespace kiln::codegen::cpu
