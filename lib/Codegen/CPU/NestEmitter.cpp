//===- NestEmitter.cpp - The stages of a nest, on vectors -----------------===//

#include "NestEmitter.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace kiln::codegen::cpu {

NestEmitter::NestEmitter(KernelEmitter &e, const LoopNest &nest)
    : StageEmitter(e, nest), e(e) {
  // Accumulators must fit a register each. Other values may take two.
  bool isWide = llvm::any_of(nest.reductions, [](const Stage &stage) {
    return stage.identity.getType().getIntOrFloatBitWidth() == 64;
  });
  width = e.target.vectorBytes / (isWide ? 8 : 4);

  // Around an empty reduction, no loop need count to a size that may be huge.
  for (int64_t loop = nest.storesEveryPoint ? 0 : nest.parallelCount;
       loop + 1 < std::ssize(sizes); ++loop) {
    Int inner = product(
        ArrayRef(sizes).drop_front(std::max(loop + 1, nest.parallelCount)));
    if (!sizes[loop].asConstant() && !inner.asConstant())
      sizes[loop] = e.select(e.isLess(0, inner), sizes[loop], 0);
  }
}

ArrayRef<WindowAxis> getWindowAxes(const LoopNest &nest) {
  for (const Stage::Input &input : nest.reductions.front().inputs)
    if (input.memory && !input.memory->windowAxes.empty())
      return input.memory->windowAxes;
  return {};
}

Range NestEmitter::getValidTaps(const WindowAxis &axis, Int output) const {
  Int before = e.getSize(axis.low) - output * axis.step;
  Int past = before + e.getSize(axis.size);
  return {ceilDiv(max(before, 0), axis.dilation),
          min(ceilDiv(max(past, 0), axis.dilation), sizes[axis.tapLoop])};
}

/// Whether `point` is known to be outside the input of a window.
static bool isInPadding(const LoopNest &nest, KernelEmitter &e,
                        const Point &point) {
  return llvm::any_of(getWindowAxes(nest), [&](const WindowAxis &axis) {
    Int output = point.indices[axis.outputLoop],
        tap = point.indices[axis.tapLoop];
    Int low = e.getSize(axis.low), size = e.getSize(axis.size);
    if (!output.asConstant() || !tap.asConstant() || !low.asConstant() ||
        !size.asConstant())
      return false;
    int64_t at = *(output * axis.step + tap * axis.dilation - low).asConstant();
    return at < 0 || at >= *size.asConstant();
  });
}

void NestEmitter::computeColumns(ArrayRef<Point> points,
                                 ArrayRef<Range> ranges) {
  // Unrolling a window's taps lets neighbouring points share their loads.
  int64_t maxCopies = nest.storesEveryPoint ? 1 : kMaxUnrolledTaps;
  auto forEachTap = [&](ValueRange carried, auto visit) {
    return forEachIndex(
        points.front().indices, nest.parallelCount, ranges, maxCopies, carried,
        [&](ArrayRef<Int> indices, ValueRange values) {
          Values next = values;
          for (auto [i, column] : llvm::enumerate(points)) {
            Point point = column;
            llvm::copy(indices.drop_front(nest.parallelCount),
                       point.indices.begin() + nest.parallelCount);
            if (!isInPadding(nest, e, point))
              visit(i, point, next);
          }
          return next;
        });
  };

  SmallVector<Values> reduced(points.size());
  for (const Stage &stage : nest.reductions) {
    Values sums =
        forEachTap(Values(points.size(), getIdentity(stage)),
                   [&](size_t i, const Point &point, Values &sums) {
                     sums[i] = accumulate(stage, point, reduced[i], sums[i]);
                   });
    for (auto [list, sum] : llvm::zip(reduced, sums))
      list.push_back(sum);
  }
  if (nest.storesEveryPoint) {
    forEachTap({}, [&](size_t i, const Point &point, Values &) {
      storeResult(point, reduced[i]);
    });
    return;
  }
  e.interleave(std::ssize(points),
               [&](int64_t i) { storeResult(points[i], reduced[i]); });
}

Values NestEmitter::forEachVector(ArrayRef<Int> indices, int64_t loop,
                                  Range range, int64_t count,
                                  ValueRange carried, VectorBody body) {
  auto visit = [&](Int first, int64_t vectors, Int active, ValueRange values) {
    SmallVector<Point> points(
        vectors, {SmallVector<Int>(indices), loop, {width, active}});
    for (auto [i, point] : llvm::enumerate(points))
      point.indices[loop] = first + int64_t(i) * width;
    return body(points, values);
  };

  // Ranges start on a multiple of the step, so a known size settles the tails.
  std::optional<int64_t> size = sizes[loop].asConstant();
  Values values = carried;
  Int next = range.begin;
  auto visitGroups = [&](int64_t vectors) {
    int64_t step = vectors * width;
    Int end = range.end - range.end % step;
    values =
        e.loop(next, end, step, values, [&](Int first, ValueRange current) {
          return visit(first, vectors, width, current);
        });
    next = end;
  };
  visitGroups(count);
  if (count > 1 && (!size || *size % (count * width) >= width))
    visitGroups(1);
  if (size && *size % width == 0)
    return values;
  return e.when(e.isLess(next, range.end), values,
                [&] { return visit(next, 1, sizes[loop] % width, values); });
}

Int NestEmitter::estimateCycles() const {
  auto estimate = [](const Stage &stage) {
    int64_t halves = std::ssize(stage.inputs);
    for (Operation &op : *stage.body)
      halves += isa<math::MathDialect>(op.getDialect()) ? 16 : 1;
    return (halves + 1) / 2;
  };
  Int points = product(ArrayRef(sizes).drop_front(nest.parallelCount));
  Int cycles = (nest.storesEveryPoint ? points : 1) * estimate(nest.result);
  for (const Stage &stage : nest.reductions)
    cycles = cycles + points * estimate(stage);
  return cycles;
}

} // namespace kiln::codegen::cpu
