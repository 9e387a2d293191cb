//===- Points.cpp - A thread for each vector of the output ----------------===//

#include "Generators.h"

namespace kiln::codegen::cuda {

static constexpr int64_t kThreads = 256;

/// The steps of a reduction that are unrolled, so that their loads overlap.
static constexpr int64_t kMaxTaps = 9;

static void emitReductions(NestEmitter &n, const Point &origin) {
  const LoopNest &nest = n.nest;
  auto forEachTap = [&](ValueRange carried, auto visit) {
    return n.forEachIndex(origin.indices, nest.parallelCount,
                          n.getReductionRanges(),
                          nest.reductions.size() == 1 ? kMaxTaps : 1, carried,
                          [&](ArrayRef<Int> indices, ValueRange values) {
                            Point point = origin;
                            point.indices.assign(indices);
                            return visit(point, values);
                          });
  };

  Values reduced;
  for (const Stage &stage : nest.reductions)
    reduced.push_back(
        forEachTap(n.getIdentity(stage, origin.lanes.width),
                   [&](const Point &point, ValueRange sum) {
                     return Values{n.accumulate(stage, point, reduced, sum[0],
                                                n.loadInputs(stage, point))};
                   })[0]);
  if (!nest.storesEveryPoint)
    return n.storeResult(origin, reduced);
  forEachTap({}, [&](const Point &point, ValueRange) {
    n.storeResult(point, reduced);
    return Values();
  });
}

/// Stores come last: one might overwrite an input, for all that LLVM knows, so
/// no load would move above it.
static void emitElementwise(NestEmitter &n, ArrayRef<Point> points) {
  Values results;
  for (const Point &point : points)
    results.push_back(n.evaluate(n.nest.result, point, {}, nullptr)[0]);
  for (auto [point, result] : llvm::zip(points, results))
    n.store(result, point);
}

/// With less than 16 bytes of output under way in each thread, a full
/// multiprocessor does not cover the latency of memory.
static int64_t getVectorsPerThread(const LoopNest &nest, int64_t width) {
  constexpr int64_t kMaxVectors = 4, kMaxElements = 8;
  int64_t elements = std::clamp(kVectorBytes / nest.output.getElementBytes(),
                                kMaxVectors, kMaxElements);
  return std::clamp<int64_t>(elements / width, 1, kMaxVectors);
}

static void generateVariant(Launcher &l, const LoopNest &nest,
                            Variant variant) {
  SmallVector<Int> sizes =
      l.getSizes(ArrayRef(nest.sizes).take_front(nest.parallelCount));
  Int vectors = product(sizes) / variant.width;
  bool reduces = !nest.reductions.empty();
  bool fillsGPU =
      vectors.asConstant().value_or(INT64_MAX) >= l.getThreadsToFill();
  int64_t perThread = !reduces && fillsGPU && !variant.isWide
                          ? getVectorsPerThread(nest, variant.width)
                          : 1;
  int64_t perBlock = perThread * kThreads;

  LaunchConfig config{.name = variant.getName("points"),
                      .blocks = ceilDiv(vectors, perBlock),
                      .threads = kThreads,
                      .isWide = variant.isWide};
  l.launch(config, [&](KernelEmitter &e) {
    NestEmitter n(e, nest);
    auto getPoint = [&](Int index) {
      return n.getPoint(n.findVector(index, sizes, variant.width),
                        nest.parallelCount - 1, variant.width);
    };
    auto emitOne = [&](Int index) {
      if (reduces)
        emitReductions(n, getPoint(index));
      else
        emitElementwise(n, getPoint(index));
    };
    Int start = e.getBlock() * perBlock, first = start + e.getThread();
    if (perThread == 1)
      return e.when(e.isLess(first, vectors), [&] { emitOne(first); });
    e.choose(
        e.isLess(start + (perBlock - 1), vectors),
        [&] {
          SmallVector<Point> points;
          for (int64_t i : llvm::seq(perThread))
            points.push_back(getPoint(first + i * kThreads));
          emitElementwise(n, points);
        },
        [&] { e.loop(first, vectors, kThreads, emitOne); });
  });
}

void generatePoints(Launcher &l, const LoopNest &nest) {
  forEachVariant(l, nest, nest.parallelCount - 1,
                 [&](Variant variant) { generateVariant(l, nest, variant); });
}

} // namespace kiln::codegen::cuda
