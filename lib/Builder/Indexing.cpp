//===- Indexing.cpp - Gathers and scatters --------------------------------===//

#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Search.h"
#include "kiln/Builder/Arrays.h"
#include "kiln/Shape/Complexity.h"

using namespace kiln;
using namespace kiln::build;

Expr build::iota(Builder &builder, Dim size, int64_t axis, int64_t rank) {
  checkShape(size);
  return alongAxis(builder.create<IotaOp>(size), axis, rank);
}

//===----------------------------------------------------------------------===//
// Checking indices
//===----------------------------------------------------------------------===//

/// The lowest and highest element, where they are known at compile time.
static std::optional<std::pair<Dim, Dim>> getExtremes(Expr indices) {
  std::optional<Shape> dims = indices.getBuilder().tryGetDims(indices);
  if (!dims || dims->empty())
    return std::nullopt;
  Dim lowest = dims->front(), highest = lowest;
  for (Dim index : *dims) {
    lowest = minimum(lowest, index);
    highest = maximum(highest, index);
    if (isUnwieldy(lowest) || isUnwieldy(highest))
      return std::nullopt;
  }
  return std::pair(lowest, highest);
}

/// Whether indices are provably in [0, size), as positions and masks that are
/// cut from a constant or counted out by the model usually are.
static bool areInRange(Expr indices, Dim size) {
  Builder &builder = indices.getBuilder();
  indices = {builder, skipViews(indices)};
  std::optional<std::pair<Dim, Dim>> bounds;
  if (indices.getValue().getDefiningOp<IotaOp>())
    bounds = {0, indices.getDim(0) - 1};
  else if (std::optional<Tensor> scalar = getSplatValue(indices))
    bounds = {scalar->getAsInteger(0), scalar->getAsInteger(0)};
  else
    bounds = getExtremes(indices);
  return bounds && builder.getFacts().isAtMost(0, bounds->first) &&
         builder.getFacts().isAtMost(bounds->second, size - 1);
}

Expr build::checkIndices(Expr indices, Dim size, bool allowNegative) {
  if (!isInteger(indices.getDType()))
    fail("indices must be integers, but have type ", indices.getDType());
  Builder &builder = indices.getBuilder();
  bool isSafe = product(indices.getShape()) == 0 || areInRange(indices, size);
  indices = convert(indices, DType::I64);
  if (isSafe)
    return indices;

  Dim first = allowNegative ? -size : 0, last = size - 1;
  auto describe = [&](auto index) {
    return Message("index ", index, " is out of range [", first, ", ", last,
                   "]");
  };
  if (std::optional<std::pair<Dim, Dim>> known = getExtremes(indices)) {
    builder.requireAtMost(first, known->first, describe(known->first));
    builder.requireAtMost(known->second, last, describe(known->second));
    if (builder.getFacts().isAtMost(0, known->first))
      return indices;
  } else {
    Expr lowest = reduceAll(Combiner::Min, indices);
    Expr highest = reduceAll(Combiner::Max, indices);
    Expr isLowEnough = highest <= last;
    builder.check((lowest >= first) & isLowEnough,
                  describe(where(isLowEnough, lowest, highest).getValue()));
  }
  return allowNegative ? where(indices < 0, indices + size, indices) : indices;
}

Expr build::linearize(Expr tuples, ArrayRef<Dim> shape, bool allowNegative) {
  Expr position;
  for (int64_t i : llvm::seq(std::ssize(shape))) {
    Expr index = checkIndices(squeeze(take(tuples, -1, i, 1), {-1}), shape[i],
                              allowNegative);
    position = position ? position * shape[i] + index : index;
  }
  return position ? position
                  : tuples.getBuilder().splat(tuples.getShape().drop_back(),
                                              DType::I64, 0);
}

int64_t build::getTupleLength(Expr tuples, int64_t limit) {
  expectRankAtLeast(tuples, 1, "the indices");
  std::optional<int64_t> length = tuples.getDim(-1).asConstant();
  if (!length || *length > limit)
    fail("the last axis of the indices must have a fixed size of at most ",
         limit, ", but their shape is ", tuples.getShape());
  return *length;
}

/// Requires that, but for `axis`, no axis of `indices` is longer than in `x`.
static void requireWithin(Expr indices, Expr x, int64_t axis) {
  expectRank(indices, x.getRank(), "the indices");
  for (int64_t other : llvm::seq(x.getRank()))
    if (other != axis)
      x.getBuilder().requireAtMost(
          indices.getDim(other), x.getDim(other),
          Message("indices of shape ", indices.getShape(),
                  " reach outside data of shape ", x.getShape()));
}

//===----------------------------------------------------------------------===//
// Gathers
//===----------------------------------------------------------------------===//

Expr build::lookUp(Expr x, Expr indices, int64_t axis, int64_t batchRank) {
  expectRankAtLeast(indices, batchRank, "the indices");
  Shape shape(indices.getShape());
  llvm::copy(x.getShape().take_front(batchRank), shape.begin());
  return x.getBuilder().create<GatherOp>(
      x.getValue(), conform(indices, shape, "the indices").getValue(),
      x.resolveAxis(axis), batchRank);
}

Expr build::gather(Expr x, Expr indices, int64_t axis) {
  axis = x.resolveAxis(axis);
  indices = checkIndices(indices, x.getDim(axis));
  // One known index needs no lookup.
  if (product(indices.getShape()) == 1)
    if (std::optional<Shape> index = x.getBuilder().tryGetDims(indices))
      return splitAxis(take(x, axis, index->front(), 1), axis,
                       indices.getShape());
  return lookUp(x, indices, axis);
}

Expr build::gatherElements(Expr x, Expr indices, int64_t axis) {
  axis = x.resolveAxis(axis);
  requireWithin(indices, x, axis);
  indices = checkIndices(indices, x.getDim(axis));
  for (int64_t other : llvm::seq(x.getRank()))
    if (other != axis)
      x = take(x, other, 0, indices.getDim(other));
  x = moveAxis(x, axis, -1);
  return moveAxis(lookUp(x, moveAxis(indices, axis, -1), -1, x.getRank() - 1),
                  -1, axis);
}

Expr build::gatherND(Expr x, Expr indices, int64_t batchRank) {
  if (batchRank < 0 || batchRank >= std::min(x.getRank(), indices.getRank()))
    fail("data of shape ", x.getShape(), " and indices of shape ",
         indices.getShape(), " cannot share ", batchRank, " batch axes");
  int64_t length = getTupleLength(indices, x.getRank() - batchRank);
  Expr positions = linearize(indices, x.getShape().slice(batchRank, length));
  return lookUp(mergeAxes(x, batchRank, length), positions, batchRank,
                batchRank);
}

//===----------------------------------------------------------------------===//
// Scatters
//===----------------------------------------------------------------------===//

Expr build::scatterAt(Expr x, Expr indices, Expr updates, int64_t axis,
                      std::optional<Combiner> combiner, int64_t batchRank) {
  expectSameType(x, updates);
  expectRankAtLeast(indices, batchRank, "the indices");
  axis = x.resolveAxis(axis);
  Shape shape(x.getShape().take_front(axis));
  llvm::append_range(shape, indices.getShape().drop_front(batchRank));
  llvm::append_range(shape, x.getShape().drop_front(axis + 1));
  updates = conform(updates, shape, "the updates");
  // On bool, a sum is "or" and a product is "and".
  if (x.getDType() == DType::Bool && combiner == Combiner::Add)
    combiner = Combiner::Max;
  if (x.getDType() == DType::Bool && combiner == Combiner::Mul)
    combiner = Combiner::Min;
  return x.getBuilder().create<ScatterOp>(
      x.getValue(), indices.getValue(), updates.getValue(), axis, batchRank,
      combiner ? CombinerAttr::get(x.getValue().getContext(), *combiner)
               : CombinerAttr());
}

Expr build::scatterElements(Expr x, Expr indices, Expr updates, int64_t axis,
                            std::optional<Combiner> combiner) {
  axis = x.resolveAxis(axis);
  requireWithin(indices, x, axis);
  indices = checkIndices(indices, x.getDim(axis));
  updates = conform(updates, indices.getShape(), "the updates");

  Shape covering(x.getShape());
  covering[axis] = indices.getDim(axis);
  int64_t rank = x.getRank();
  if (ArrayRef(covering) == indices.getShape()) {
    x = moveAxis(x, axis, -1);
    indices = moveAxis(indices, axis, -1);
    updates = moveAxis(updates, axis, -1);
    return moveAxis(
        scatterAt(x, indices, updates, rank - 1, combiner, rank - 1), -1, axis);
  }

  Expr position;
  for (int64_t i : llvm::seq(rank)) {
    Expr index =
        i == axis ? indices : iota(x.getBuilder(), indices.getDim(i), i, rank);
    position = position ? position * x.getDim(i) + index : index;
  }
  return view(scatterAt(flatten(x), view(position, updates.getShape()), updates,
                        0, combiner),
              x.getShape());
}

Expr build::scatterND(Expr x, Expr indices, Expr updates,
                      std::optional<Combiner> combiner) {
  int64_t length = getTupleLength(indices, x.getRank());
  Expr positions = linearize(indices, x.getShape().take_front(length));
  return view(
      scatterAt(mergeAxes(x, 0, length), positions, updates, 0, combiner),
      x.getShape());
}
