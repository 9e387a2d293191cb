//===- NestEmitter.cpp - The stages of a nest, on vectors -----------------===//

#include "NestEmitter.h"

#include "Arithmetic.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace kiln::codegen::cpu {

NestEmitter::NestEmitter(KernelEmitter &e, const LoopNest &nest)
    : e(e), nest(nest) {
  for (OpFoldResult size : nest.sizes)
    sizes.push_back(e.getSize(size));
  // Accumulators must fit a register each. Other values may take two.
  bool isWide = llvm::any_of(nest.reductions, [](const Stage &stage) {
    return stage.identity.getType().getIntOrFloatBitWidth() == 64;
  });
  width = e.target.vectorBytes / (isWide ? 8 : 4);
}

Int NestEmitter::getPosition(const Access &access, ArrayRef<Int> indices) {
  Int position = e.getSize(access.offset);
  for (auto [index, stride] : llvm::zip_equal(indices, access.strides))
    position = position + index * e.getSize(stride);
  for (const WindowAxis &axis : access.windowAxes)
    position = position +
               (indices[axis.outputLoop] * axis.step +
                indices[axis.tapLoop] * axis.dilation - e.getSize(axis.low)) *
                   e.getSize(axis.stride);
  if (const auto &axis = access.packedAxis)
    position = position +
               indices[axis->loop] / axis->width * e.getSize(axis->stride) +
               indices[axis->loop] % axis->width;
  return position;
}

Value NestEmitter::getAddress(const Access &access, ArrayRef<Int> indices) {
  return e.advance(e.lookUp(access.buffer),
                   getMachineType(access.getElementType()),
                   getPosition(access, indices));
}

Value NestEmitter::load(const Access &access, const Point &point) {
  Type type = getMachineType(access.getElementType());
  Value address = getAddress(access, point.indices);
  if (!point.vectorLoop || !access.dependsOn(*point.vectorLoop))
    return e.load(type, address);
  assert(!access.packedAxis && "only a contraction reads panels");
  return loadLanes(e, type, address,
                   e.getSize(access.strides[*point.vectorLoop]), point.lanes);
}

void NestEmitter::store(Value value, const Point &point) {
  Value address = getAddress(nest.output, point.indices);
  if (!point.vectorLoop)
    return e.store(value, address);
  storeLanes(e, splat(e, value, width), address,
             e.getSize(nest.output.strides[*point.vectorLoop]), point.lanes);
}

Values NestEmitter::evaluate(const Stage &stage, const Point &point,
                             ValueRange reduced, Value accumulator,
                             ArrayRef<Value> loaded) {
  Values arguments(loaded);
  arguments.resize(stage.inputs.size());
  for (auto [input, argument] : llvm::zip(stage.inputs, arguments)) {
    if (input.memory && !argument)
      argument = load(*input.memory, point);
    if (input.reduction)
      argument = reduced[*input.reduction];
  }
  arguments.push_back(accumulator);
  return vectorizeBody(e, *stage.body, point, arguments);
}

Value NestEmitter::getIdentity(const Stage &stage) {
  return splat(e, emitConstant(e, stage.identity), width);
}

Value NestEmitter::accumulate(const Stage &stage, const Point &point,
                              ValueRange reduced, Value accumulator) {
  Values results = evaluate(stage, point, reduced, accumulator);
  if (stage.keepsValue)
    store(results[1], point);
  if (point.lanes.isFull() || *point.vectorLoop < nest.parallelCount)
    return results[0];
  return arith::SelectOp::create(e, getMask(e, point.lanes), results[0],
                                 accumulator);
}

void NestEmitter::storeResult(const Point &point, ValueRange reduced,
                              ArrayRef<Value> loaded) {
  store(evaluate(nest.result, point, reduced, nullptr, loaded)[0], point);
}

SmallVector<Range> NestEmitter::getReductionRanges() const {
  SmallVector<Range> ranges;
  for (Int size : ArrayRef(sizes).drop_front(nest.parallelCount))
    ranges.push_back({0, size});
  return ranges;
}

void NestEmitter::computeColumns(ArrayRef<Point> points,
                                 ArrayRef<Range> ranges) {
  // Unrolling a window's taps lets neighbouring points share their loads.
  int64_t maxCopies = nest.storesEveryPoint ? 1 : 9;
  auto forEachTap = [&](ValueRange carried, auto visit) {
    return forEachIndex(
        points.front().indices, nest.parallelCount, ranges, maxCopies, carried,
        [&](ArrayRef<Int> indices, ValueRange values) {
          Values next = values;
          for (auto [i, column] : llvm::enumerate(points)) {
            Point point = column;
            llvm::copy(indices.drop_front(nest.parallelCount),
                       point.indices.begin() + nest.parallelCount);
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
  for (auto [point, list] : llvm::zip(points, reduced))
    storeResult(point, list);
}

Values NestEmitter::forEachIndex(ArrayRef<Int> indices, int64_t firstLoop,
                                 ArrayRef<Range> ranges, int64_t maxCopies,
                                 ValueRange carried, NestBody body) {
  if (ranges.empty())
    return body(indices, carried);
  int64_t limit = maxCopies;
  for (const Range &inner : ranges.drop_front())
    limit /= std::max<int64_t>(1, inner.end.asConstant().value_or(INT64_MAX));
  return e.unroll(ranges.front().begin, ranges.front().end, limit, carried,
                  [&](Int index, ValueRange values) {
                    SmallVector<Int> inner(indices);
                    inner[firstLoop] = index;
                    return forEachIndex(inner, firstLoop + 1,
                                        ranges.drop_front(), maxCopies, values,
                                        body);
                  });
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
