//===- Reduce.cpp - Reductions, scans and sorting -------------------------===//

#include "Kiln/IR/Constants.h"
#include "kiln/Builder/Ops.h"

#include <cmath>

using namespace kiln;
using namespace kiln::build;

Expr build::reduce(Combiner combiner, Expr x, ArrayRef<int64_t> axes,
                   bool keepDims) {
  if (axes.empty())
    return x;
  Axes sorted = resolveAxes(axes, x.getRank());
  llvm::sort(sorted);
  Expr result = x.getBuilder().create<ReduceOp>(combiner, x.getValue(), sorted);
  return keepDims ? unsqueeze(result, sorted) : result;
}

Expr build::reduceAll(Combiner combiner, Expr x) {
  return reduce(combiner, x, axisRange(0, x.getRank()), false);
}

Expr build::mean(Expr x, ArrayRef<int64_t> axes, bool keepDims) {
  Dim count = 1;
  for (int64_t axis : resolveAxes(axes, x.getRank()))
    count = count * x.getDim(axis);
  DType type = x.getDType();
  if (isInteger(type) && getByteSize(type) < 8)
    x = convert(x, DType::I64);
  Expr result = convert(reduce(Combiner::Add, x, axes, false) / count, type);
  return keepDims ? unsqueeze(result, axes) : result;
}

Expr build::logSumExp(Expr x, ArrayRef<int64_t> axes, bool keepDims) {
  // An infinite maximum would make its own difference NaN.
  Expr peak = reduce(Combiner::Max, x, axes, true);
  peak = where(apply<AbsOp>(peak) < HUGE_VAL, peak, 0);
  Expr sum = reduce(Combiner::Add, apply<ExpOp>(x - peak), axes, true);
  Expr result = apply<LogOp>(sum) + peak;
  return keepDims ? result : squeeze(result, axes);
}

Expr build::argReduce(Combiner combiner, Expr x, int64_t axis, bool keepDims,
                      bool last) {
  Builder &builder = x.getBuilder();
  Dim size = x.getDim(axis);
  builder.requireAtMost(1, size,
                        Message("axis ", axis, " of ", x.getShape(),
                                " is empty, so it has no extreme element"));
  Expr isBest = equal(x, reduce(combiner, x, axis, true));
  if (isFloat(x.getDType()))
    isBest = isBest | isNaN(x);
  Expr positions = where(isBest, iota(builder, size, axis, x.getRank()),
                         last ? 0 : INT64_MAX);
  return reduce(last ? Combiner::Max : Combiner::Min, positions, axis,
                keepDims);
}

std::pair<Expr, Expr> build::topK(Expr x, int64_t axis, Dim count,
                                  bool largest) {
  Builder &builder = x.getBuilder();
  Message message("cannot take ", count, " elements from axis ", axis, " of ",
                  x.getShape());
  builder.requireAtMost(0, count, message);
  builder.requireAtMost(count, x.getDim(axis), message);
  x = moveAxis(x, axis, -1);
  Expr order =
      take(builder.create<ArgSortOp>(x.getValue(), largest), -1, 0, count);
  Expr values = moveAxis(lookUp(x, order, -1, x.getRank() - 1), -1, axis);
  return {values, moveAxis(order, -1, axis)};
}

Expr build::cumulate(Combiner combiner, Expr x, int64_t axis, bool exclusive,
                     bool reversed) {
  axis = x.resolveAxis(axis);
  if (reversed)
    x = reverse(x, axis);
  if (exclusive)
    x = take(padAxis(x, axis, 1, 0, getIdentity(combiner, x.getDType())), axis,
             0, x.getDim(axis));
  x = x.getBuilder().create<CumulateOp>(combiner, x.getValue(), axis);
  return reversed ? reverse(x, axis) : x;
}
