//===- Sets.h - Finding elements by value ---------------------------------===//

#ifndef KILN_BUILDER_SETS_H
#define KILN_BUILDER_SETS_H

#include "kiln/Builder/Ops.h"

namespace kiln::build {

/// For each axis of `shape`, the coordinates of the row-major `positions`, side
/// by side along a new `axis`.
Expr unravel(Expr positions, ArrayRef<Dim> shape, int64_t axis);

/// The same for the elements of `x` that are not zero.
Expr findNonZero(Expr x, int64_t axis);

/// The distinct slices along an axis, as i64 vectors.
struct Distinct {
  /// Where each first occurs, and how often.
  Expr firsts, counts;
  /// For each slice, which of them it is.
  Expr numbers;
};

struct DistinctOptions {
  /// In ascending order, rather than that of their first occurrences.
  bool isSorted = false;
  bool mergesNaNs = false;
};

Distinct findDistinct(Expr x, int64_t axis, DistinctOptions options = {});

} // namespace kiln::build

#endif // KILN_BUILDER_SETS_H
