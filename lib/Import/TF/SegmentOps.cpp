//===- SegmentOps.cpp - Segment reductions and histograms -----------------===//

#include "Kiln/IR/Constants.h"
#include "Node.h"
#include "kiln/Builder/Arrays.h"
#include "kiln/Builder/Bits.h"
#include "kiln/Builder/DataSizes.h"

#include <cmath>

namespace kiln::tf {

/// Combines the rows of `x` into `count` rows that start as the scalar `start`.
/// A row whose id is out of range is left out.
static Expr combineRows(Combiner combiner, Expr x, Expr ids, Dim count,
                        const Tensor &start) {
  x = mergeIndexedAxes(x, ids);
  Shape shape(x.getShape());
  shape.front() = count;
  return scatterAt(x.getBuilder().splat(shape, start),
                   flatten(convert(ids, DType::I64)), x, 0, combiner);
}

static Expr addRows(Expr x, Expr ids, Dim count) {
  return combineRows(Combiner::Add, x, ids, count, Tensor(x.getDType(), {}));
}

/// How often each id occurs.
static Expr countIds(Expr ids, Dim count, DType type) {
  return addRows(ids.getBuilder().splat(ids.getShape(), type, 1), ids, count);
}

/// The combiner that an op's name has in it.
static Combiner getCombiner(Node &node) {
  StringRef op = node.getOp();
  return op.contains("Max")    ? Combiner::Max
         : op.contains("Min")  ? Combiner::Min
         : op.contains("Prod") ? Combiner::Mul
                               : Combiner::Add;
}

/// What the op divides each segment's sum by, as a vector; or null.
static Expr getDivisors(Node &node, Expr ids, Dim count, DType type) {
  bool isRoot = node.getOp().contains("SqrtN");
  if (!isRoot && !node.getOp().contains("Mean"))
    return {};
  Expr sizes = convert(apply<MaxOp>(countIds(ids, count, DType::I64), 1), type);
  return isRoot ? apply<SqrtOp>(sizes) : sizes;
}

static Expr divideRows(Expr x, Expr divisors) {
  return divisors ? x / alongAxis(divisors, 0, x.getRank()) : x;
}

/// What an empty segment has: the identity, but no infinity.
static Tensor getFiniteIdentity(Combiner combiner, DType type) {
  Tensor identity = getIdentity(combiner, type);
  if (!isFloat(type) || std::isfinite(identity.getAsDouble(0)))
    return identity;
  int limit = type == DType::F64 ? 1023 : type == DType::F16 ? 15 : 127;
  double largest =
      std::ldexp(2 - std::ldexp(1.0, -int(getFractionWidth(type))), limit);
  return Tensor::scalar(type, combiner == Combiner::Max ? -largest : largest);
}

TF_IMPORTER(UnsortedSegment) {
  Builder &builder = node.getBuilder();
  Expr ids = convert(node.input(1), DType::I64);
  Dim count = toSize(node.getScalar(2), "num_segments");
  // A negative id leaves its row out on purpose.
  Expr highest = reduceAll(Combiner::Max, ids);
  builder.check(highest < count, Message("the segment id ", highest.getValue(),
                                         " is not less than ", count));
  Combiner combiner = getCombiner(node);
  Expr x = node.input(0);
  return combineRows(combiner, x, ids, count,
                     getFiniteIdentity(combiner, x.getDType()));
}

/// Reduces the rows of `x` by sorted `ids`. Without a `count`, the last id
/// tells it.
static Expr reduceSorted(Node &node, Expr x, Expr ids, Expr count) {
  expectRank(ids, 1, "the segment ids");
  Dim size = count ? toSize(count, "num_segments") : countPositions(ids);
  ids = checkIndices(ids, size, /*allowNegative=*/false);
  node.getBuilder().check(isSorted(ids, Predicate::LE),
                          Message("the segment ids must be sorted"));
  Combiner combiner = getCombiner(node);
  Expr result =
      combineRows(combiner, x, ids, size, getIdentity(combiner, x.getDType()));
  if (combiner != Combiner::Max && combiner != Combiner::Min)
    return divideRows(result, getDivisors(node, ids, size, x.getDType()));
  Expr isUsed = countIds(ids, size, DType::I64) > 0;
  return where(alongAxis(isUsed, 0, x.getRank()), result, 0);
}

TF_IMPORTER(Segment) {
  Expr x = node.input(0);
  return reduceSorted(node, x, node.input(1), {});
}

TF_IMPORTER(SparseSegment) {
  Expr x = node.input(0);
  expectRank(node.input(1), 1, "the indices");
  x = lookUp(x, checkIndices(node.input(1), x.getDim(0), false), 0);
  Expr count = node.getNumInputs() > 3 ? node.getScalar(3) : Expr();
  return reduceSorted(node, x, node.input(2), count);
}

TF_IMPORTER(SparseSegmentGrad) {
  Expr seed = node.input(0);
  Dim count = toSize(node.getScalar(3), "the number of rows");
  Expr indices = checkIndices(node.input(1), count, false);
  Expr ids = checkIndices(node.input(2), seed.getDim(0), false);
  expectRank(ids, 1, "the segment ids");
  seed =
      divideRows(seed, getDivisors(node, ids, seed.getDim(0), seed.getDType()));
  Expr dense = addRows(lookUp(seed, ids, 0), indices, count);
  if (node.getNumOutputs() == 1)
    return dense;
  Expr used = findTrue(countIds(indices, count, DType::I64) > 0);
  return node.setOutputs(
      {lookUp(dense, used, 0), convert(used, node.input(1).getDType())});
}

//===----------------------------------------------------------------------===//
// Histograms
//===----------------------------------------------------------------------===//

/// Adds up the node's weights, or ones, by value. With `byRow`, each row of the
/// values has bins of its own.
static Expr countBins(Node &node, bool byRow) {
  Builder &builder = node.getBuilder();
  Expr values = convert(node.input(0), DType::I64), weights = node.input(2);
  Dim size = toSize(node.getScalar(1), "the number of bins");
  builder.check(reduceAll(Combiner::Min, values) >= 0,
                Message("the values to count must not be negative"));
  weights = product(weights.getShape()) == 0
                ? builder.splat(values.getShape(), weights.getDType(), 1)
                : conform(weights, values.getShape(), "the weights");
  if (!byRow)
    return addRows(weights, values, size);
  return scatterAt(
      builder.splat({values.getDim(0), size}, weights.getDType(), 0), values,
      weights, 1, Combiner::Add, 1);
}

TF_IMPORTER(Bincount) { return countBins(node, false); }

TF_IMPORTER(DenseBincount) {
  Expr counts = countBins(node, node.input(0).getRank() == 2);
  if (!node.getFlag("binary_output"))
    return counts;
  return convert(counts > 0, counts.getDType());
}

TF_IMPORTER(HistogramFixedWidth) {
  Builder &builder = node.getBuilder();
  Expr values = node.input(0);
  Expr range = conform(node.input(1), Dim(2), "value_range");
  SmallVector<Expr> ends = split(range, 0, {1, 1});
  Dim count = toSize(node.getScalar(2), "nbins");
  builder.requireAtMost(1, count, Message("nbins must be positive"));
  builder.check(view(ends[0] < ends[1], {}),
                Message("value_range must end after it starts"));
  builder.check(~reduceAll(Combiner::Max, isNaN(values)),
                Message("the values of a histogram must not be NaN"));
  Expr width = convert(ends[1], DType::F64) / count;
  width = width - convert(ends[0], DType::F64) / count;
  Expr offsets = apply<MaxOp>(flatten(values), ends[0]) - ends[0];
  Expr bins = convert(convert(offsets, DType::F64) / width, DType::I64);
  return countIds(apply<MinOp>(bins, count - 1), count, node.getType("dtype"));
}

} // namespace kiln::tf
