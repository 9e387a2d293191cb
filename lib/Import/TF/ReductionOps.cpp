//===- ReductionOps.cpp - Reductions, scans, sorting and searching --------===//

#include "Node.h"
#include "kiln/Builder/Arrays.h"
#include "kiln/Builder/ControlFlow.h"
#include "kiln/Builder/DataSizes.h"
#include "kiln/Builder/Layers.h"

#include <cmath>

namespace kiln::tf {

static Axes getAxes(Node &node) {
  return node.getNumbers(1, "reduction_indices");
}

static Expr reduceAs(Node &node, Combiner combiner, Expr x) {
  return reduce(combiner, x, getAxes(node), node.getFlag("keep_dims"));
}

/// A sum that keeps its rank, over axes that only a call tells. The gradient of
/// a loop or a branch has those, since it stores shapes as data.
static Expr sumOverUnknownAxes(Expr x, Expr axes) {
  axes = checkIndices(axes, x.getRank());
  for (int64_t axis : llvm::seq(x.getRank())) {
    Expr isReduced = reduceAll(Combiner::Max, equal(axes, axis));
    x = branch(
            isReduced,
            [&] { return Exprs{reduce(Combiner::Add, x, axis, true)}; },
            [&] { return Exprs{x}; })
            .front();
  }
  return x;
}

TF_IMPORTER(Sum) {
  if (node.getFlag("keep_dims") && !node.getBuilder().tryGetDims(node.input(1)))
    return sumOverUnknownAxes(node.input(0), node.input(1));
  return reduceAs(node, Combiner::Add, node.input(0));
}

TF_IMPORTER(Prod) { return reduceAs(node, Combiner::Mul, node.input(0)); }
TF_IMPORTER(Max) { return reduceAs(node, Combiner::Max, node.input(0)); }
TF_IMPORTER(Min) { return reduceAs(node, Combiner::Min, node.input(0)); }

TF_IMPORTER(Mean) {
  Axes axes = getAxes(node);
  return axes.empty() ? node.input(0)
                      : mean(node.input(0), axes, node.getFlag("keep_dims"));
}

TF_IMPORTER(EuclideanNorm) {
  Expr x = node.input(0);
  Expr squares = reduceAs(node, Combiner::Add, x * x);
  if (!isFloat(x.getDType()))
    return convert(apply<SqrtOp>(convert(squares, DType::F64)), x.getDType());
  // The gradient at a zero vector is then zero, and not NaN.
  Expr isZero = equal(squares, 0);
  return where(isZero, 0, apply<SqrtOp>(where(isZero, 1, squares)));
}

static Expr importArgReduce(Node &node, Combiner combiner) {
  Expr x = node.input(0);
  // TensorFlow passes over NaN.
  if (isFloat(x.getDType()))
    x = where(isNaN(x), combiner == Combiner::Max ? -HUGE_VAL : HUGE_VAL, x);
  return convert(argReduce(combiner, x, node.getNumber(1, "dimension"), false),
                 node.getType("output_type"));
}

TF_IMPORTER(ArgMax) { return importArgReduce(node, Combiner::Max); }
TF_IMPORTER(ArgMin) { return importArgReduce(node, Combiner::Min); }

//===----------------------------------------------------------------------===//
// Scans
//===----------------------------------------------------------------------===//

static Expr importCumulate(Node &node, Combiner combiner) {
  return cumulate(combiner, node.input(0), node.getNumber(1, "axis"),
                  node.getFlag("exclusive"), node.getFlag("reverse"));
}

TF_IMPORTER(Cumsum) { return importCumulate(node, Combiner::Add); }
TF_IMPORTER(Cumprod) { return importCumulate(node, Combiner::Mul); }

TF_IMPORTER(CumulativeLogsumexp) {
  int64_t axis = node.getNumber(1, "axis");
  return cumulateLogSumExp(node.input(0), axis, node.getFlag("exclusive"),
                           node.getFlag("reverse"));
}

//===----------------------------------------------------------------------===//
// Sorting
//===----------------------------------------------------------------------===//

static Binding importTopK(Node &node, int64_t axis, Dim count, bool largest,
                          DType indexType) {
  auto [values, indices] = topK(node.input(0), axis, count, largest);
  return node.setOutputs({values, convert(indices, indexType)});
}

TF_IMPORTER(TopK) {
  return importTopK(node, -1, node.getInt("k"), true, DType::I32);
}

TF_IMPORTER(TopKV2) {
  return importTopK(node, -1, toSize(node.getScalar(1), "k"), true,
                    node.getType("index_type"));
}

TF_IMPORTER(ApproxTopK) {
  if (!node.getFlag("aggregate_to_topk"))
    fail("aggregate_to_topk=False is not supported");
  return importTopK(node, node.getInt("reduction_dimension"), node.getInt("k"),
                    node.getFlag("is_max_k"), DType::I32);
}

TF_IMPORTER(NthElement) {
  Expr x = node.input(0);
  Dim n = toSize(node.getScalar(1), "n");
  Expr first = topK(x, -1, n + 1, node.getFlag("reverse")).first;
  Expr value = take(first, -1, n, 1);
  // Equal elements share the gradient.
  if (isFloat(x.getDType()))
    value = withGradient(value, x, [&](Expr seed) {
      Expr ties = convert(equal(x, value), x.getDType());
      return Exprs{ties / reduce(Combiner::Add, ties, -1, true) * seed};
    });
  return squeeze(value, -1);
}

static Expr countTrue(Expr mask) {
  return reduce(Combiner::Add, convert(mask, DType::I32), -1, false);
}

TF_IMPORTER(InTopK) {
  Expr scores = node.input(0);
  expectRank(scores, 2, "the predictions");
  Expr targets = conform(convert(node.input(1), DType::I64), scores.getDim(0),
                         "the targets");
  Operand k = node.getNumInputs() > 2
                  ? Operand(convert(node.getScalar(2), DType::I64))
                  : Operand(node.getInt("k"));
  Expr better = countTrue(scores > unsqueeze(lookUp(scores, targets, 1, 1), 1));
  Expr result = convert(better, DType::I64) < k;
  result = result & (targets >= 0);
  result = result & (targets < scores.getDim(1));
  return result &
         reduce(Combiner::Min, apply<AbsOp>(scores) < HUGE_VAL, 1, false);
}

//===----------------------------------------------------------------------===//
// Searching
//===----------------------------------------------------------------------===//

static Expr importBound(Node &node, bool upper) {
  Expr sorted = node.input(0), values = node.input(1);
  expectRank(sorted, 2, "the sorted inputs");
  expectRank(values, 2, "the values");
  return convert(searchSorted(sorted, values, upper), node.getType("out_type"));
}

TF_IMPORTER(LowerBound) { return importBound(node, false); }
TF_IMPORTER(UpperBound) { return importBound(node, true); }

TF_IMPORTER(Bucketize) {
  SmallVector<float> edges = node.getFloats("boundaries");
  if (!llvm::is_sorted(edges))
    fail("the boundaries must be sorted");
  Expr x = node.input(0);
  DType type = std::max(x.getDType(), DType::F32);
  Expr sorted = node.getBuilder().constant(
      Tensor::fromValues<float>(DType::F32, std::ssize(edges), edges));
  sorted = convert(sorted, type);
  Expr buckets = searchSorted(sorted, convert(flatten(x), type), true);
  return convert(view(buckets, x.getShape()), DType::I32);
}

} // namespace kiln::tf
