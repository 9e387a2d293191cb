//===- ContractionPlan.cpp - A nest as a tiled matrix product -------------===//

#include "ContractionPlan.h"

namespace kiln::codegen::cuda {

namespace {
struct TileShape {
  int64_t rows, columns, rowWarps, columnWarps;
  /// The share of the peak to expect, in percent, from how often each byte of
  /// an operand is used. It only ranks the shapes.
  int64_t efficiency;
};
} // namespace

/// A warp's 64 by 64 sums, with two steps of operands, fill its registers.
static constexpr TileShape kTensorShapes[] = {
    {128, 256, 2, 4, 100}, {256, 128, 4, 2, 98}, {128, 128, 2, 2, 90},
    {256, 64, 4, 1, 78},   {128, 64, 2, 2, 70},  {64, 128, 2, 2, 70},
    {64, 64, 2, 2, 50},    {128, 32, 4, 1, 40},  {32, 128, 1, 4, 40},
    {32, 32, 2, 2, 25},    {16, 64, 1, 4, 20},   {64, 16, 4, 1, 20}};

/// Below 8 by 8 sums a thread, shared memory cannot keep up with FMA. Blocks of
/// four warps let three share the registers of a multiprocessor.
static constexpr TileShape kScalarShapes[] = {
    {128, 64, 4, 1, 95}, {64, 128, 2, 2, 95}, {64, 64, 2, 2, 75},
    {128, 32, 4, 1, 70}, {32, 128, 1, 4, 70}, {32, 32, 2, 2, 40},
    {16, 64, 1, 4, 35},  {64, 16, 4, 1, 35}};

/// A tile's depth in bytes: two sectors of global memory, and two steps of a
/// tensor core.
static constexpr int64_t kDepthBytes = 64;
/// Tiles up to this area go twice as deep, to have work between barriers.
static constexpr int64_t kSmallTile = 64 * 64;
/// A block with more sums than this has a multiprocessor to itself, where
/// nothing overlaps its epilogue. That takes a long sum to repay.
static constexpr int64_t kLargeTile = 128 * 128, kLongSum = 512;

/// An open size is taken to be large if it is all of an axis, as a number of
/// tokens is, and otherwise modest, as a batch of images is.
static int64_t estimate(ArrayRef<Int> sizes, int64_t ifAlone) {
  int64_t result = 1;
  for (Int size : sizes)
    result *= size.asConstant().value_or(sizes.size() == 1 ? ifAlone : 16);
  return result;
}

static int64_t estimate(const Matrix::Axis &axis) {
  return estimate(axis.sizes, 2048);
}

static Side readSide(Launcher &l, const LoopNest &nest, const Access &access,
                     SmallVector<int64_t> loops, ArrayRef<int64_t> batchLoops) {
  Matrix matrix;
  matrix.buffer = access.buffer;
  matrix.offset = l.getSize(access.offset);
  SmallVector<Int> strides = l.getSizes(access.strides);
  matrix.runsAlongMoving = access.isContiguousAlong(nest.getLoopCount() - 1);
  auto *contiguous = llvm::find_if(
      loops, [&](int64_t loop) { return access.isContiguousAlong(loop); });
  if (!matrix.runsAlongMoving && contiguous != loops.end())
    std::rotate(contiguous, contiguous + 1, loops.end());

  for (const WindowAxis &axis : access.windowAxes) {
    Int stride = l.getSize(axis.stride), low = l.getSize(axis.low);
    strides[axis.outputLoop] = stride * axis.step;
    strides[axis.tapLoop] = stride * axis.dilation;
    matrix.offset = matrix.offset - low * stride;
    matrix.windows.push_back(
        {llvm::find(loops, axis.outputLoop) - loops.begin(),
         axis.tapLoop - nest.parallelCount, axis.step, axis.dilation, low,
         l.getSize(axis.size)});
  }
  auto addLoop = [&](Matrix::Axis &axis, int64_t loop) {
    axis.sizes.push_back(l.getSize(nest.sizes[loop]));
    axis.strides.push_back(strides[loop]);
  };
  for (int64_t loop : loops)
    addLoop(matrix.fixed, loop);
  for (int64_t loop : llvm::seq(nest.parallelCount, nest.getLoopCount()))
    addLoop(matrix.moving, loop);
  for (int64_t loop : batchLoops)
    matrix.batchStrides.push_back(strides[loop]);
  return {std::move(loops), std::move(matrix)};
}

/// Takes the shape with which the busiest multiprocessor ends first.
static void chooseTiles(ContractionPlan &plan, const GPUTarget &gpu) {
  int64_t rows = estimate(plan.rows.operand.fixed);
  int64_t columns = estimate(plan.columns.operand.fixed);
  const Matrix::Axis &terms = plan.rows.operand.moving;
  double best = INFINITY;
  for (const TileShape &shape : plan.unit.usesTensorCores
                                    ? ArrayRef<TileShape>(kTensorShapes)
                                    : ArrayRef<TileShape>(kScalarShapes)) {
    int64_t area = shape.rows * shape.columns;
    if ((area > kLargeTile && estimate(terms) < kLongSum) ||
        (area > kSmallTile && plan.unit.type.isF64()))
      continue;
    double blocks = double(estimate(plan.batchSizes, 16)) *
                    std::ceil(double(rows) / double(shape.rows)) *
                    std::ceil(double(columns) / double(shape.columns));
    double time = std::ceil(blocks / double(gpu.multiprocessors)) *
                  double(area) / double(shape.efficiency);
    if (time >= best)
      continue;
    best = time;
    plan.rows.extent = shape.rows;
    plan.rows.warps = shape.rowWarps;
    plan.columns.extent = shape.columns;
    plan.columns.warps = shape.columnWarps;
  }

  plan.depth = kDepthBytes / getBytes(plan.unit.type);
  // A tile that straddles two runs of the innermost loop costs more to find.
  int64_t run = terms.sizes.back().asConstant().value_or(0);
  if (plan.rows.extent * plan.columns.extent <= kSmallTile &&
      (run % (2 * plan.depth) == 0 ||
       (terms.sizes.size() == 1 && run > 4 * plan.depth)))
    plan.depth *= 2;
  plan.stages = std::clamp<int64_t>(
      llvm::divideCeilSigned(estimate(terms), plan.depth) + 1, 2,
      std::min<int64_t>(plan.unit.usesTensorCores ? 4 : 3,
                        gpu.sharedBytes / plan.getStageBytes()));
}

std::optional<ContractionPlan> ContractionPlan::get(Launcher &l,
                                                    const LoopNest &nest) {
  std::optional<std::array<const Access *, 2>> factors = nest.getFactors();
  if (!factors)
    return std::nullopt;
  auto [x, y] = *factors;
  ContractionPlan plan(MultiplyUnit(x->getElementType(), l.gpu));
  SmallVector<int64_t> xLoops, yLoops;
  for (int64_t loop : llvm::seq(nest.parallelCount)) {
    (!y->dependsOn(loop)  ? xLoops
     : x->dependsOn(loop) ? plan.batchLoops
                          : yLoops)
        .push_back(loop);
  }
  if (xLoops.empty() || yLoops.empty())
    return std::nullopt;
  for (int64_t loop : plan.batchLoops)
    plan.batchSizes.push_back(l.getSize(nest.sizes[loop]));
  plan.rows = readSide(l, nest, *x, xLoops, plan.batchLoops);
  plan.columns = readSide(l, nest, *y, yLoops, plan.batchLoops);
  if (nest.output.isContiguousAlong(plan.rows.loops.back()))
    std::swap(plan.rows, plan.columns);

  // A product with a vector uses each element once, so it is a plain reduction.
  // Very small or shallow ones would leave a tile mostly empty.
  int64_t rows = estimate(plan.rows.operand.fixed);
  int64_t columns = estimate(plan.columns.operand.fixed);
  int64_t terms = estimate(plan.rows.operand.moving);
  if (rows <= 1 || columns <= 1 || terms < 4 ||
      (rows <= 4 && columns <= 4 && terms <= 16))
    return std::nullopt;
  chooseTiles(plan, l.gpu);
  return plan;
}

} // namespace kiln::codegen::cuda
