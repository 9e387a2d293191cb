//===- Solvers.cpp - Row operations on batches of matrices ----------------===//

#include "kiln/Builder/Solvers.h"

#include "kiln/Builder/ControlFlow.h"

using namespace kiln;
using namespace kiln::build;

Expr build::conformToSquares(Expr x) {
  expectRankAtLeast(x, 2, "the input");
  if (!isFloat(x.getDType()))
    fail("the input must be a float, but has type ", x.getDType());
  Shape shape(x.getShape());
  shape.back() = x.getDim(-2);
  return conform(x, shape, "a square matrix");
}

Expr build::getLine(Expr x, int64_t axis, Expr k) {
  return lookUp(x, unsqueeze(k, 0), axis);
}

Expr build::getRowNumbers(Expr x) {
  return iota(x.getBuilder(), x.getDim(-2), 0, 2);
}

std::pair<Expr, Expr>
build::sweep(Expr x, function_ref<std::pair<Expr, Expr>(Expr x, Expr k)> step,
             bool backward) {
  Builder &builder = x.getBuilder();
  Exprs results = scan(builder, x.getDim(-2), x, iota(builder, x.getDim(-2)),
                       [&](ArrayRef<Expr> carried, ArrayRef<Expr> k) {
                         auto [next, pivot] = step(carried[0], k[0]);
                         return Trip{{next}, {squeeze(pivot, {-2, -1})}};
                       },
                       {.reverse = backward});
  return {results[0], results[1]};
}

std::pair<Expr, Expr> build::eliminate(Expr x) {
  return sweep(x, [](Expr x, Expr k) {
    Expr rows = getRowNumbers(x), isPivot = equal(rows, k);
    Expr sizes = apply<AbsOp>(getLine(x, -1, k));
    Expr best = argReduce(Combiner::Max, where(rows < k, -1, sizes), -2, true);
    Expr order = where(equal(rows, best), k, rows);
    x = lookUp(x, squeeze(where(isPivot, best, order), -1), -2,
               x.getRank() - 2);

    Expr row = getLine(x, -2, k), pivot = getLine(row, -1, k);
    row = row / where(equal(pivot, 0), 1, pivot);
    x = where(isPivot, row, x - getLine(x, -1, k) * row);
    Expr negated = -pivot;
    return std::pair(x, where(equal(best, k), pivot, negated));
  });
}
