//===- Arrays.h - Array ops that several importers share ------------------===//

#ifndef KILN_BUILDER_ARRAYS_H
#define KILN_BUILDER_ARRAYS_H

#include "kiln/Builder/Ops.h"

namespace kiln::build {

/// -1 or 1, and a zero or NaN as it is.
Expr sign(Expr x);

/// Drops each axis of size 1. An open size must not turn out to be 1.
Expr squeezeAll(Expr x);

/// For each element of a matrix, how far it lies above the main diagonal.
Expr getDiagonals(Builder &builder, Dim rows, Dim columns);

/// Reverses the first `lengths[b]` elements along `timeAxis`, for each `b`
/// along `batchAxis`.
Expr reverseSequences(Expr x, Expr lengths, int64_t batchAxis,
                      int64_t timeAxis);

/// `count` numbers from the scalar `start` on, `step` apart.
Expr countFrom(Expr start, Expr step, Dim count);

/// Whether `order` holds of each element of a vector and the next.
Expr isSorted(Expr vector, Predicate order);

/// `x`, whose shape starts with that of `indices`, with those axes merged.
Expr mergeIndexedAxes(Expr x, Expr indices);

/// For each of `values`, how many elements along the last axis of `sorted` are
/// less than it, or with `upper` not greater. The two share their other axes.
Expr searchSorted(Expr sorted, Expr values, bool upper);

/// Evenly spaced positions along an axis, all in range.
struct Span {
  Dim start, size;
  int64_t step = 1;
};

/// Where Python's `[start:end:step]` lies in an axis of `size`. A backward
/// slice starts no earlier than at `lowestStart`, which is -1 in Python.
Span locateSlice(const SizeFacts &facts, Dim size, Dim start, Dim end,
                 int64_t step, int64_t lowestStart = -1);

/// The length of the tuples along the last axis, which is at most `limit`.
int64_t getTupleLength(Expr tuples, int64_t limit);

/// Checks tuples of indices, along the last axis, and turns them into row-major
/// positions in a tensor of `shape`.
Expr linearize(Expr tuples, ArrayRef<Dim> shape, bool allowNegative = true);

/// `kiln.scatter`, the inverse of `lookUp`. An index out of range is dropped.
Expr scatterAt(Expr x, Expr indices, Expr updates, int64_t axis,
               std::optional<Combiner> combiner = {}, int64_t batchRank = 0);

} // namespace kiln::build

#endif // KILN_BUILDER_ARRAYS_H
