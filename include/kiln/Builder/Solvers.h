//===- Solvers.h - Row operations on batches of matrices ------------------===//

#ifndef KILN_BUILDER_SOLVERS_H
#define KILN_BUILDER_SOLVERS_H

#include "kiln/Builder/Ops.h"

namespace kiln::build {

/// Requires `x` to be square matrices of floats.
Expr conformToSquares(Expr x);

/// Row or column `k`, as a matrix.
Expr getLine(Expr x, int64_t axis, Expr k);
/// The number of each row, as a column.
Expr getRowNumbers(Expr x);

/// Runs `step` for each row of `x`, which gives the next `x` and a pivot of
/// shape [..., 1, 1]. Gives the last `x`, and the pivots along a first axis.
std::pair<Expr, Expr>
sweep(Expr x, function_ref<std::pair<Expr, Expr>(Expr x, Expr k)> step,
      bool backward = false);

/// Gauss-Jordan elimination with partial pivoting, on the leading square of
/// `x`. The product of the pivots is the determinant.
std::pair<Expr, Expr> eliminate(Expr x);

} // namespace kiln::build

#endif // KILN_BUILDER_SOLVERS_H
