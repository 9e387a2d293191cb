//===- IndexingOps.cpp - Ops that work by index ---------------------------===//
//
// Unlike NumPy, TensorFlow has no negative indices here.
//
//===----------------------------------------------------------------------===//

#include "Node.h"
#include "kiln/Builder/Arrays.h"
#include "kiln/Builder/DataSizes.h"
#include "kiln/Builder/Sets.h"

namespace kiln::tf {

static Expr checkPositions(Expr indices, Dim size) {
  return checkIndices(indices, size, /*allowNegative=*/false);
}

//===----------------------------------------------------------------------===//
// Gathers and scatters
//===----------------------------------------------------------------------===//

TF_IMPORTER(Gather) {
  Expr x = node.input(0);
  return lookUp(x, checkPositions(node.input(1), x.getDim(0)), 0);
}

TF_IMPORTER(GatherV2) {
  Expr x = node.input(0), indices = node.input(1);
  int64_t axis = x.resolveAxis(node.getNumber(2, "axis"));
  int64_t batchRank = node.getInt("batch_dims");
  if (batchRank < 0)
    batchRank += indices.getRank();
  if (batchRank < 0 || batchRank > std::min(axis, indices.getRank()))
    fail("a lookup of ", indices.getShape(), " along axis ", axis, " of ",
         x.getShape(), " cannot have ", batchRank, " batch axes");
  indices = checkPositions(indices, x.getDim(axis));
  if (indices.getRank() == 0 && node.getBuilder().tryGetDims(indices))
    return gather(x, indices, axis);
  return lookUp(x, indices, axis, batchRank);
}

static bool ignoresBadIndices(Node &node) {
  return node.getChoice<bool>(
      "bad_indices_policy",
      {{"", false}, {"DEFAULT", false}, {"ERROR", false}, {"IGNORE", true}});
}

/// `x` with the axes that `tuples` index merged, and the positions along that
/// axis. One that is out of range and to be ignored is -1.
static std::pair<Expr, Expr> locateTuples(Node &node, Expr x, Expr tuples) {
  int64_t length = getTupleLength(tuples, x.getRank());
  ArrayRef<Dim> sizes = x.getShape().take_front(length);
  Expr rows = mergeAxes(x, 0, length);
  if (!ignoresBadIndices(node))
    return {rows, linearize(tuples, sizes, /*allowNegative=*/false)};
  tuples = convert(tuples, DType::I64);
  Expr isInside = tuples < node.getBuilder().sizes(sizes);
  isInside = isInside & (tuples >= 0);
  Expr positions = linearize(where(isInside, tuples, 0), sizes);
  return {rows,
          where(reduce(Combiner::Min, isInside, -1, false), positions, -1)};
}

TF_IMPORTER(GatherNd) {
  Expr x = node.input(0);
  auto [rows, positions] = locateTuples(node, x, node.input(1));
  Expr result = lookUp(rows, positions, 0);
  if (!ignoresBadIndices(node))
    return result;
  Axes inner = axisRange(positions.getRank(), result.getRank());
  return where(unsqueeze(positions >= 0, inner), result, 0);
}

static Expr scatterTuples(Node &node, Expr x, Expr tuples, Expr updates,
                          std::optional<Combiner> combiner) {
  // A vector is a list of indices along the first axis.
  if (tuples.getRank() == 1)
    tuples = unsqueeze(tuples, 1);
  auto [rows, positions] = locateTuples(node, x, tuples);
  return view(scatterAt(rows, positions, updates, 0, combiner), x.getShape());
}

TF_IMPORTER(ScatterNd) {
  Expr tuples = node.input(0), updates = node.input(1);
  Expr zeros = node.getBuilder().splat(toSizes(node.input(2), "the shape"),
                                       updates.getDType(), 0);
  return scatterTuples(node, zeros, tuples, updates, Combiner::Add);
}

static Expr importTensorScatter(Node &node, std::optional<Combiner> combiner,
                                bool negates = false) {
  Expr x = node.input(0), tuples = node.input(1), updates = node.input(2);
  return scatterTuples(node, x, tuples, negates ? -updates : updates, combiner);
}

TF_IMPORTER(TensorScatterUpdate) { return importTensorScatter(node, {}); }
TF_IMPORTER(TensorScatterAdd) {
  return importTensorScatter(node, Combiner::Add);
}
TF_IMPORTER(TensorScatterMax) {
  return importTensorScatter(node, Combiner::Max);
}
TF_IMPORTER(TensorScatterMin) {
  return importTensorScatter(node, Combiner::Min);
}

TF_IMPORTER(TensorScatterSub) {
  return importTensorScatter(node, Combiner::Add, /*negates=*/true);
}

TF_IMPORTER(SparseToDense) {
  Expr tuples = node.input(0);
  if (tuples.getRank() < 2)
    tuples = unsqueeze(flatten(tuples), 1);
  Shape shape = toSizes(node.input(1), "the shape");
  tuples =
      conform(tuples, {tuples.getDim(0), std::ssize(shape)}, "the indices");
  Expr positions = linearize(tuples, shape, /*allowNegative=*/false);
  if (node.getFlag("validate_indices"))
    node.getBuilder().check(
        isSorted(positions, Predicate::LT),
        Message("the indices are out of order or repeated"));
  Expr values = broadcastTo(node.input(2), positions.getShape());
  return view(scatterAt(broadcastTo(node.getScalar(3), product(shape)),
                        positions, values, 0),
              shape);
}

TF_IMPORTER(InvertPermutation) {
  Builder &builder = node.getBuilder();
  Expr x = node.input(0);
  expectRank(x, 1, "the permutation");
  Expr order = checkPositions(x, x.getDim(0));
  Expr unset = builder.splat(x.getShape(), DType::I64, -1);
  Expr inverse = scatterAt(unset, order, iota(builder, x.getDim(0)), 0);
  builder.check(reduceAll(Combiner::Min, inverse) >= 0,
                Message("the permutation has an element twice"));
  return convert(inverse, x.getDType());
}

/// The tuples, along a new `axis`, at row-major `positions` in `sizes`.
static Expr unravel(Expr positions, Expr sizes, int64_t axis) {
  Expr strides = cumulate(Combiner::Mul, sizes, 0, true, true);
  int64_t rank = positions.getRank() + 1;
  Expr whole = unsqueeze(positions, axis);
  whole = whole / alongAxis(strides, axis, rank);
  return apply<RemOp>(whole, alongAxis(sizes, axis, rank));
}

TF_IMPORTER(UnravelIndex) {
  Expr indices = convert(node.input(0), DType::I64);
  Expr sizes = convert(node.input(1), DType::I64);
  Expr isInside = indices < reduceAll(Combiner::Mul, sizes);
  node.getBuilder().check(reduceAll(Combiner::Min, isInside & (indices >= 0)),
                          Message("an index is out of range"));
  return convert(unravel(indices, sizes, 0), node.input(0).getDType());
}

//===----------------------------------------------------------------------===//
// Results whose size depends on data
//===----------------------------------------------------------------------===//

TF_IMPORTER(Where) { return findNonZero(node.input(0), 1); }

TF_IMPORTER(Unique) {
  Expr x = node.input(0);
  Axes axes = node.getNumInputs() > 1 ? node.getNumbers(1, "axis") : Axes();
  if (axes.size() > 1)
    fail("there can be one axis at most, but there are ", axes);
  if (axes.empty())
    expectRank(x, 1, "the input");
  int64_t axis = axes.empty() ? 0 : axes.front();
  Distinct distinct = findDistinct(x, axis);
  DType type = node.getType("out_idx");
  node.setOutput(1, convert(distinct.numbers, type));
  node.setOutput(2, convert(distinct.counts, type));
  return lookUp(x, distinct.firsts, axis);
}

TF_IMPORTER(ListDiff) {
  Expr x = node.input(0), y = node.input(1);
  expectRank(x, 1, "x");
  expectRank(y, 1, "y");
  Expr kept =
      findTrue(~reduce(Combiner::Max, equal(unsqueeze(x, 1), y), 1, false));
  return node.setOutputs(
      {lookUp(x, kept, 0), convert(kept, node.getType("out_idx"))});
}

TF_IMPORTER(DynamicPartition) {
  Expr x = node.input(0);
  Expr parts = checkPositions(node.input(1), node.getNumOutputs());
  x = mergeIndexedAxes(x, parts);
  auto makePart = [&](int64_t part) {
    return node.wants(part)
               ? lookUp(x, findTrue(equal(flatten(parts), part)), 0)
               : Expr();
  };
  Expr first = makePart(0);
  for (int64_t part = 1; part < node.getNumOutputs(); ++part)
    node.setOutput(part, makePart(part));
  return first;
}

TF_IMPORTER(DynamicStitch) {
  int64_t count = node.getNumInputs() / 2;
  SmallVector<Expr> indices, rows;
  for (int64_t i : llvm::seq(count)) {
    indices.push_back(flatten(node.input(i)));
    rows.push_back(mergeIndexedAxes(node.input(count + i), node.input(i)));
  }
  Expr positions = concat(indices, 0), data = concat(rows, 0);
  Shape shape(data.getShape());
  shape.front() = countPositions(positions);
  positions = checkPositions(positions, shape.front());
  return scatterAt(node.getBuilder().splat(shape, data.getDType(), 0),
                   positions, data, 0);
}

} // namespace kiln::tf
