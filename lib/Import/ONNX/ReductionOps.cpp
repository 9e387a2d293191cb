//===- ReductionOps.cpp - Reductions, scans and losses --------------------===//

#include "OpTable.h"
#include "kiln/Builder/DataSizes.h"
#include "kiln/Builder/Layers.h"

using namespace kiln;
using namespace kiln::onnx;

static Axes getReducedAxes(Node &node, Expr x) {
  Axes axes = node.getAxesOperand(1).value_or(Axes());
  if (axes.empty() && !node.getFlag("noop_with_empty_axes"))
    return axisRange(0, x.getRank());
  // Runtimes accept an axis that is named twice.
  for (int64_t &axis : axes)
    axis = x.resolveAxis(axis);
  llvm::sort(axes);
  axes.erase(llvm::unique(axes), axes.end());
  return axes;
}

static bool keepsDims(Node &node) { return node.getFlag("keepdims", true); }

static Expr reduceAs(Node &node, Combiner combiner, Expr x) {
  return reduce(combiner, x, getReducedAxes(node, x), keepsDims(node));
}

/// For the reductions that accept integers but need floats.
static Expr toFloat(Expr x) {
  return isFloat(x.getDType()) ? x : convert(x, DType::F64);
}

Binding onnx::importReduceSum(Node &node) {
  return reduceAs(node, Combiner::Add, node.input(0));
}

Binding onnx::importReduceProd(Node &node) {
  return reduceAs(node, Combiner::Mul, node.input(0));
}

Binding onnx::importReduceMax(Node &node) {
  return reduceAs(node, Combiner::Max, node.input(0));
}

Binding onnx::importReduceMin(Node &node) {
  return reduceAs(node, Combiner::Min, node.input(0));
}

Binding onnx::importReduceMean(Node &node) {
  Expr x = node.input(0);
  return mean(x, getReducedAxes(node, x), keepsDims(node));
}

Binding onnx::importReduceL1(Node &node) {
  return reduceAs(node, Combiner::Add, apply<AbsOp>(node.input(0)));
}

Binding onnx::importReduceSumSquare(Node &node) {
  Expr x = node.input(0);
  return reduceAs(node, Combiner::Add, x * x);
}

Binding onnx::importReduceL2(Node &node) {
  Expr x = toFloat(node.input(0));
  Expr squares = reduceAs(node, Combiner::Add, x * x);
  // The gradient at a zero vector is then zero, and not NaN.
  Expr isZero = equal(squares, 0);
  return where(isZero, 0, apply<SqrtOp>(where(isZero, 1, squares)));
}

Binding onnx::importReduceLogSum(Node &node) {
  return apply<LogOp>(reduceAs(node, Combiner::Add, toFloat(node.input(0))));
}

Binding onnx::importReduceLogSumExp(Node &node) {
  Expr x = toFloat(node.input(0));
  return logSumExp(x, getReducedAxes(node, x), keepsDims(node));
}

static Expr importArgReduce(Node &node, Combiner combiner) {
  return argReduce(combiner, node.input(0), node.getInt("axis", 0),
                   keepsDims(node), node.getFlag("select_last_index"));
}

Binding onnx::importArgMax(Node &node) {
  return importArgReduce(node, Combiner::Max);
}

Binding onnx::importArgMin(Node &node) {
  return importArgReduce(node, Combiner::Min);
}

Binding onnx::importTopK(Node &node) {
  Dim count = node.has("k") ? node.getInt("k") : toSize(node.getScalar(1), "K");
  auto [values, indices] = topK(node.input(0), node.getInt("axis", -1), count,
                                node.getFlag("largest", true));
  node.setOutput(1, indices);
  return values;
}

static Expr importCumulate(Node &node, Combiner combiner) {
  return cumulate(combiner, node.input(0), node.getNumber(1, "axis"),
                  node.getFlag("exclusive"), node.getFlag("reverse"));
}

Binding onnx::importCumSum(Node &node) {
  return importCumulate(node, Combiner::Add);
}

Binding onnx::importCumProd(Node &node) {
  return importCumulate(node, Combiner::Mul);
}

//===----------------------------------------------------------------------===//
// Losses
//===----------------------------------------------------------------------===//

/// `logProbabilities` is [batch, class, others...].
static Expr negativeLogLikelihood(Node &node, Expr logProbabilities) {
  expectRankAtLeast(logProbabilities, 2, "the input");
  Expr rows = moveAxis(logProbabilities, 1, -1);
  Dim classes = rows.getDim(-1);
  Expr labels = conform(convert(node.input(1), DType::I64),
                        rows.getShape().drop_back(), "the labels");
  Expr isIgnored =
      node.has("ignore_index")
          ? equal(labels, node.getInt("ignore_index"))
          : node.getBuilder().splat(labels.getShape(), DType::Bool, 0);
  labels = checkIndices(where(isIgnored, 0, labels), classes,
                        /*allowNegative=*/false);

  Expr weights =
      node.hasInput(2)
          ? lookUp(conform(node.input(2), classes, "the weights"), labels, 0)
          : node.getBuilder().splat(labels.getShape(), rows.getDType(), 1);
  Expr losses = where(isIgnored, 0,
                      -lookUp(rows, labels, -1, labels.getRank()) * weights);

  enum class Reduction : uint8_t { Mean, Sum, None };
  auto reduction =
      node.getChoice<Reduction>("reduction", {{"mean", Reduction::Mean},
                                              {"sum", Reduction::Sum},
                                              {"none", Reduction::None}});
  if (reduction == Reduction::None)
    return losses;
  Expr total = reduceAll(Combiner::Add, losses);
  if (reduction == Reduction::Sum)
    return total;
  return total / reduceAll(Combiner::Add, where(isIgnored, 0, weights));
}

Binding onnx::importNegativeLogLikelihoodLoss(Node &node) {
  return negativeLogLikelihood(node, node.input(0));
}

Binding onnx::importSoftmaxCrossEntropyLoss(Node &node) {
  Expr scores = node.input(0);
  Expr logProbabilities = node.getBuilder().create<LogSoftmaxOp>(
      scores.getValue(), Axes{scores.resolveAxis(1)});
  node.setOutput(1, node.narrow(logProbabilities));
  return negativeLogLikelihood(node, logProbabilities);
}

Binding onnx::importLogCumSumExp(Node &node) {
  return cumulateLogSumExp(node.input(0), node.getInt("axis", 0));
}
