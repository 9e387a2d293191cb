//===- Windows.cpp - Pooling and depthwise convolution --------------------===//
//
// Threads and vectors run along the channels. A thread computes a few
// neighbouring outputs, whose windows overlap, and loads what they share once.
// One output at a time would be bound by the cache, not by memory.
//
//===----------------------------------------------------------------------===//

#include "Generators.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <map>

using mlir::getConstantIntValue;

namespace kiln::codegen::cuda {

static constexpr int64_t kThreads = 128;
static constexpr int64_t kOutputsPerThread = 4;
/// Along the sliding axis, which is unrolled.
static constexpr int64_t kMaxTaps = 11;

namespace {
/// Input number `input` is read at `output * step + tap * dilation`, in some
/// unit, along the last parallel loop but one.
struct Slide {
  size_t input;
  int64_t tapLoop, taps, step, dilation;
};
} // namespace

static std::optional<Slide> findSlide(const LoopNest &nest) {
  if (nest.reductions.size() != 1 || nest.storesEveryPoint ||
      nest.parallelCount < 2)
    return std::nullopt;
  int64_t outputLoop = nest.parallelCount - 2;
  if (getConstantIntValue(nest.sizes[outputLoop]).value_or(INT64_MAX) <
      kOutputsPerThread)
    return std::nullopt;

  SmallVector<Slide> slides;
  auto add = [&](size_t input, int64_t tapLoop, int64_t step,
                 int64_t dilation) {
    int64_t taps = getConstantIntValue(nest.sizes[tapLoop]).value_or(0);
    if (step > 0 && dilation > 0 && taps <= kMaxTaps && step % dilation == 0 &&
        step / dilation < taps)
      slides.push_back({input, tapLoop, taps, step, dilation});
  };
  for (auto [index, input] : llvm::enumerate(nest.reductions.front().inputs)) {
    if (!input.memory)
      continue;
    for (const WindowAxis &axis : input.memory->windowAxes)
      if (axis.outputLoop == outputLoop)
        add(index, axis.tapLoop, axis.step, axis.dilation);
    auto getStride = [&](int64_t loop) {
      return getConstantIntValue(input.memory->strides[loop]).value_or(0);
    };
    for (int64_t loop : llvm::seq(nest.parallelCount, nest.getLoopCount()))
      add(index, loop, getStride(outputLoop), getStride(loop));
  }
  return slides.empty() ? std::nullopt : std::optional(slides.front());
}

bool hasOverlappingWindows(const LoopNest &nest) {
  return findSlide(nest).has_value();
}

/// Adds one line of taps to each of `sums`. `exists` tells which outputs do.
static Values accumulateLine(NestEmitter &n, const Slide &slide,
                             const Point &first, ValueRange exists,
                             Values sums) {
  const Stage &stage = n.nest.reductions.front();
  int64_t outputLoop = n.nest.parallelCount - 2;
  // By input and coordinate. The first output to need a value is the likeliest
  // to exist, so its condition serves the later ones.
  std::map<std::pair<size_t, int64_t>, Value> known;
  for (int64_t output : llvm::seq(kOutputsPerThread)) {
    for (int64_t tap : llvm::seq(slide.taps)) {
      Point point = first;
      point.indices[outputLoop] = first.indices[outputLoop] + output;
      point.indices[slide.tapLoop] = tap;
      Values loaded(stage.inputs.size());
      for (auto [index, input] : llvm::enumerate(stage.inputs)) {
        if (!input.memory)
          continue;
        int64_t coordinate = tap;
        if (index == slide.input)
          coordinate = output * slide.step + tap * slide.dilation;
        else if (input.memory->dependsOn(outputLoop))
          coordinate += output * slide.taps;
        Value &value = known[{index, coordinate}];
        if (!value)
          value = n.loadPadded(stage, *input.memory, point, exists[output]);
        loaded[index] = value;
      }
      // A gather in the body must not stray past the last output.
      point.indices[outputLoop] =
          min(point.indices[outputLoop], n.sizes[outputLoop] - 1);
      sums[output] = n.accumulate(stage, point, {}, sums[output], loaded);
    }
  }
  return sums;
}

static void emitThread(NestEmitter &n, const Slide &slide, Point first) {
  KernelEmitter &e = n.e;
  int64_t outputLoop = n.nest.parallelCount - 2;
  Int start = first.indices[outputLoop] =
      first.indices[outputLoop] * kOutputsPerThread;
  Int outputs = n.sizes[outputLoop];
  int64_t certain =
      ((outputs - 1) % kOutputsPerThread).asConstant().value_or(0);
  Values exists;
  for (int64_t output : llvm::seq(kOutputsPerThread))
    exists.push_back(output <= certain ? e.getConstant(e.getBoolAttr(true))
                                       : e.isLess(start + output, outputs));

  SmallVector<Range> ranges = n.getReductionRanges();
  ranges[slide.tapLoop - n.nest.parallelCount].end = 1;
  Value identity = n.getIdentity(n.nest.reductions.front(), first.lanes.width);
  Values sums =
      n.forEachIndex(first.indices, n.nest.parallelCount, ranges,
                     kMaxTaps / slide.taps, Values(kOutputsPerThread, identity),
                     [&](ArrayRef<Int> indices, ValueRange current) {
                       Point point = first;
                       point.indices.assign(indices);
                       return accumulateLine(n, slide, point, exists, current);
                     });
  for (int64_t output : llvm::seq(kOutputsPerThread)) {
    first.indices[outputLoop] = start + output;
    e.when(exists[output], [&] { n.storeResult(first, sums[output]); });
  }
}

void generateWindows(Launcher &l, const LoopNest &nest) {
  constexpr int64_t kMaxWidth = 4;
  Slide slide = *findSlide(nest);
  int64_t channelLoop = nest.parallelCount - 1;
  SmallVector<Int> grid =
      l.getSizes(ArrayRef(nest.sizes).take_front(nest.parallelCount));
  grid[channelLoop - 1] = ceilDiv(grid[channelLoop - 1], kOutputsPerThread);

  auto generate = [&](Variant variant) {
    Int count = product(grid) / variant.width;
    LaunchConfig config{.name = variant.getName("windows"),
                        .blocks = ceilDiv(count, kThreads),
                        .threads = kThreads,
                        .isWide = variant.isWide};
    l.launch(config, [&](KernelEmitter &e) {
      NestEmitter n(e, nest);
      Int index = e.getBlock() * kThreads + e.getThread();
      e.when(e.isLess(index, count), [&] {
        emitThread(n, slide,
                   n.getPoint(n.findVector(index, grid, variant.width),
                              channelLoop, variant.width));
      });
    });
  };
  forEachVariant(l, nest, channelLoop, generate, kMaxWidth);
}

} // namespace kiln::codegen::cuda
