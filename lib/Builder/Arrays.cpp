//===- Arrays.cpp - Array ops that several importers share ----------------===//

#include "kiln/Builder/Arrays.h"

#include "kiln/Builder/ControlFlow.h"

using namespace kiln;
using namespace kiln::build;

Expr build::sign(Expr x) {
  Expr rest = where(x < 0, -1, x);
  return where(x > 0, 1, rest);
}

Expr build::squeezeAll(Expr x) {
  Axes axes;
  for (int64_t axis : llvm::seq(x.getRank())) {
    Dim size = x.getDim(axis);
    if (size == 1)
      axes.push_back(axis);
    else if (!size.isConstant())
      x.getBuilder().requireAtMost(
          1, maximum(size - 1, 1 - size),
          Message("without axes, a size of 1 in ", x.getShape(),
                  " changes the result's rank; fix the size with --dim"));
  }
  return squeeze(x, axes);
}

Expr build::getDiagonals(Builder &builder, Dim rows, Dim columns) {
  Expr column = iota(builder, columns);
  return column - iota(builder, rows, 0, 2);
}

Expr build::reverseSequences(Expr x, Expr lengths, int64_t batchAxis,
                             int64_t timeAxis) {
  Axes order = resolveAxes({batchAxis, timeAxis}, x.getRank());
  int64_t time = order[1] + (order[1] < order[0]);
  x = moveAxis(x, order[0], 0);
  lengths = conform(lengths, x.getDim(0), "the lengths of the sequences");
  lengths = checkIndices(lengths, x.getDim(time) + 1, /*allowNegative=*/false);
  lengths = unsqueeze(lengths, 1);
  Expr step = iota(x.getBuilder(), x.getDim(time));
  Expr mirrored = lengths - 1 - step;
  return moveAxis(lookUp(x, where(step < lengths, mirrored, step), time, 1), 0,
                  order[0]);
}

Expr build::countFrom(Expr start, Expr step, Dim count) {
  Builder &builder = start.getBuilder();
  Expr result = convert(iota(builder, count), start.getDType());
  if (builder.tryGetDims(step) != Shape{1})
    result = result * step;
  return builder.tryGetDims(start) == Shape{0} ? result : result + start;
}

Expr build::isSorted(Expr vector, Predicate order) {
  Dim size = vector.getDim(0), pairs = maximum(size - 1, 0);
  Expr first = take(vector, 0, 0, pairs);
  return reduceAll(Combiner::Min,
                   compare(order, first, take(vector, 0, size - pairs, pairs)));
}

Expr build::mergeIndexedAxes(Expr x, Expr indices) {
  expectRankAtLeast(x, indices.getRank(), "the data");
  Shape shape(x.getShape());
  llvm::copy(indices.getShape(), shape.begin());
  return mergeAxes(conform(x, shape, "the data"), 0, indices.getRank());
}

Expr build::searchSorted(Expr sorted, Expr values, bool upper) {
  Builder &builder = sorted.getBuilder();
  auto isBefore = [&](Expr element, Expr value) {
    return upper ? ~(value < element) : element < value;
  };
  Shape shape(sorted.getShape());
  shape.back() = values.getDim(-1);
  values = conform(values, shape, "the values to search for");
  Dim size = sorted.getDim(-1);
  // A short table is faster to count through than to bisect.
  if (builder.getFacts().isAtMost(size, 64)) {
    Expr table = unsqueeze(sorted, -2);
    Expr before = isBefore(table, unsqueeze(values, -1));
    return reduce(Combiner::Add, convert(before, DType::I64), -1, false);
  }
  // Each answer lies from `low` to `low + width`.
  Expr all = builder.size(size), none = builder.splat(shape, DType::I64, 0);
  return repeatWhile(
             all > 0, {none, all},
             [&](ArrayRef<Expr> carried) {
               Expr low = carried[0], width = carried[1] / 2;
               Expr middle = low + (carried[1] - width);
               Expr element =
                   lookUp(sorted, middle - 1, -1, sorted.getRank() - 1);
               return Trip{
                   {where(isBefore(element, values), middle, low), width},
                   {},
                   width > 0};
             })
      .front();
}
