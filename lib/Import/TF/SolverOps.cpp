//===- SolverOps.cpp - Linear systems and determinants --------------------===//
//
// Each is a loop with one trip for each row, over the whole batch at once.
//
//===----------------------------------------------------------------------===//

#include "Node.h"
#include "kiln/Builder/Arrays.h"
#include "kiln/Builder/ControlFlow.h"
#include "kiln/Builder/Solvers.h"

#include <cmath>

namespace kiln::tf {

static Expr flip(Expr matrices) { return moveAxis(matrices, -1, -2); }

static Expr getSquares(Node &node) { return conformToSquares(node.input(0)); }

static Expr getSystem(Node &node) {
  return node.getFlag("adjoint") ? flip(getSquares(node)) : getSquares(node);
}

static void checkPivots(Expr pivots) {
  pivots.getBuilder().check(~reduceAll(Combiner::Max, equal(pivots, 0)),
                            Message("the matrix is not invertible"));
}

/// The right-hand sides, with the batch that they share with `matrices`.
static Expr fitSides(Expr sides, Expr matrices) {
  expectRankAtLeast(sides, 2, "the right-hand side");
  Shape shape(sides.getShape());
  shape.end()[-2] = matrices.getDim(-1);
  sides = conform(sides, shape, "the right-hand side");
  Shape column(matrices.getShape());
  column.back() = 1;
  return broadcastTo(sides, broadcastShapes(sides.getBuilder(), shape, column));
}

static Expr solve(Expr matrices, Expr sides) {
  sides = fitSides(sides, matrices);
  auto [reduced, pivots] = eliminate(concat({matrices, sides}, -1));
  checkPivots(pivots);
  return take(reduced, -1, matrices.getDim(-1), sides.getDim(-1));
}

TF_IMPORTER(MatrixSolve) {
  Expr matrices = getSystem(node);
  return solve(matrices, node.input(1));
}

TF_IMPORTER(MatrixInverse) {
  Expr x = getSystem(node);
  Expr above = getDiagonals(node.getBuilder(), x.getDim(-1), x.getDim(-1));
  return solve(x, convert(equal(above, 0), x.getDType()));
}

TF_IMPORTER(MatrixDeterminant) {
  return reduce(Combiner::Mul, eliminate(getSquares(node)).second, 0, false);
}

TF_IMPORTER(LogMatrixDeterminant) {
  Builder &builder = node.getBuilder();
  Expr pivots = eliminate(getSquares(node)).second;
  Expr logarithms = apply<LogOp>(apply<AbsOp>(pivots));
  node.setOutput(1, node.narrow(reduce(Combiner::Add, logarithms, 0, false)));
  Expr signs = sign(builder.create<StopGradientOp>(pivots.getValue()));
  return reduce(Combiner::Mul, signs, 0, false);
}

TF_IMPORTER(MatrixTriangularSolve) {
  Expr matrices = getSystem(node);
  bool isLower = node.getFlag("lower") != node.getFlag("adjoint");
  auto [solution, pivots] = sweep(
      fitSides(node.input(1), matrices),
      [&](Expr x, Expr k) {
        Expr rows = getRowNumbers(x), column = getLine(matrices, -1, k);
        Expr pivot = getLine(column, -2, k), row = getLine(x, -2, k) / pivot;
        Expr isLater = isLower ? rows > k : rows < k;
        x = where(isLater, x - where(isLater, column, 0) * row, x);
        return std::pair(where(equal(rows, k), row, x), pivot);
      },
      /*backward=*/!isLower);
  checkPivots(pivots);
  return solution;
}

TF_IMPORTER(Cholesky) {
  Builder &builder = node.getBuilder();
  Expr input = getSquares(node);
  Dim size = input.getDim(-1);
  // Only the lower triangle is read, but the gradient is symmetric.
  Expr symmetric = withGradient(
      input, input, [](Expr seed) { return Exprs{(seed + flip(seed)) * 0.5}; });
  auto [factor, pivots] = sweep(symmetric, [&](Expr x, Expr k) {
    Expr column = getLine(x, -1, k), pivot = getLine(column, -2, k);
    column = column / apply<SqrtOp>(pivot);
    column = where(getRowNumbers(x) < k, 0, column);
    Expr rest = x - column * flip(column);
    return std::pair(where(equal(iota(builder, size), k), column, rest), pivot);
  });
  Expr isDefinite = reduce(Combiner::Min, pivots > 0, 0, false);
  factor = where(unsqueeze(isDefinite, {-2, -1}), factor, double(NAN));
  return where(getDiagonals(builder, size, size) > 0, 0, factor);
}

} // namespace kiln::tf
