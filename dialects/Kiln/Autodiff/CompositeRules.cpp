//===- CompositeRules.cpp - Gradients of composites -----------------------===//
//
// A rule that needs an intermediate value of the forward pass spells it as
// kiln-decompose-composites does, and the two are merged afterwards.
//
//===----------------------------------------------------------------------===//

#include "Kiln/Autodiff/Rules.h"
#include "Kiln/Transforms/Rewriting.h"

#include <cmath>
#include <numbers>

using namespace kiln;
using namespace kiln::autodiff;

/// The sum along `axes`, in the shape of `x`.
static Term spreadSum(Term x, ArrayRef<int64_t> axes) {
  return broadcast(sum(x, axes), x.getShape(), axes);
}

static Term getSoftmaxGradient(Term y, Term dy, ArrayRef<int64_t> axes) {
  return y * (dy - spreadSum(dy * y, axes));
}

static void softmax(SoftmaxOp op, Term dy, Sweep &g) {
  g.accumulate(op.getInput(),
               getSoftmaxGradient(g.wide(op), widen(dy), op.getAxes()));
}

static void logSoftmax(LogSoftmaxOp op, Term dy, Sweep &g) {
  dy = widen(dy);
  g.accumulate(op.getInput(),
               dy - apply<ExpOp>(g.wide(op)) * spreadSum(dy, op.getAxes()));
}

static Term invertDeviation(Term variance, const llvm::APFloat &epsilon) {
  return 1 / apply<SqrtOp>(variance + epsilon.convertToDouble());
}

static void layerNorm(LayerNormOp op, Term dy, Sweep &g) {
  Term x = g.wide(op.getInput()), y = g.wide(op);
  dy = widen(dy);
  ArrayRef<int64_t> axes = op.getAxes();
  auto spread = [&](Term row) { return broadcast(row, x.getShape(), axes); };
  auto mean = [&](Term values) {
    Term total = sum(values, axes);
    return total / sizeAs(g.getEmitter(), product(takeAxes(x.getShape(), axes)),
                          x.getDType(), total.getShape());
  };
  Term centred = x - spread(mean(x));
  Term factor = invertDeviation(mean(centred * centred), op.getEpsilon());
  Term slope = spread(mean(dy * y));
  g.accumulate(op.getInput(),
               (dy - spread(mean(dy)) - y * slope) * spread(factor));
}

static void batchNorm(BatchNormOp op, Term dy, Sweep &g) {
  dy = widen(dy);
  Axes axes = getOtherAxes(op.getAxis(), dy.getRank());
  auto spread = [&](Term row) { return broadcast(row, dy.getShape(), axes); };
  Term inverse = invertDeviation(g.wide(op.getVariance()), op.getEpsilon());
  Term factor = g.wide(op.getScale()) * inverse;
  // The other order would merge with the forward pass's, and be stored.
  Term offset = spread(g.wide(op.getMean())) - g.wide(op.getInput());
  Term dBias = sum(dy, axes);
  Term dScale = -sum(dy * offset, axes) * inverse;
  g.accumulate(op.getInput(), dy * spread(factor));
  g.accumulate(op.getScale(), dScale);
  g.accumulate(op.getBias(), dBias);
  g.accumulate(op.getMean(), -dBias * factor);
  g.accumulate(op.getVariance(), dScale * factor * inverse * -0.5);
}

/// The slope is 1 minus the slope at -x. Working from -x shares nothing with
/// the forward pass, so x alone is stored.
static void gelu(GeluOp op, Term dy, Sweep &g) {
  Term n = -g.wide(op.getInput());
  Term square = n * n;
  double height = std::sqrt(2 / std::numbers::pi);
  auto getExactSlope = [&] {
    Term below = apply<ErfOp>(n * (1 / std::numbers::sqrt2)) * 0.5 + 0.5;
    return below + n * apply<ExpOp>(square * -0.5) * (height / 2);
  };
  auto getApproximateSlope = [&] {
    double linear = 2 * height, cubic = linear * 0.044715;
    Term gate = apply<SigmoidOp>(n * (square * cubic + linear));
    return gate + gate * (1 - gate) * n * (square * (3 * cubic) + linear);
  };
  Term mirrored = op.getApproximate() ? getApproximateSlope() : getExactSlope();
  g.accumulate(op.getInput(), widen(dy) * (1 - mirrored));
}

static void attention(AttentionOp op, Term dy, Sweep &g) {
  Term query = g.wide(op.getQuery()), key = g.wide(op.getKey());
  dy = widen(dy);
  int64_t last = dy.getRank() - 1;
  double scale = op.getScale().convertToDouble();
  Term scores = dot(query, transposeMatrix(key)) * scale;
  if (op.getBias())
    scores = scores + g.wide(op.getBias());
  Term weights = dy.emit<SoftmaxOp>(scores.getValue(), ArrayRef(last));
  if (op.getZeroNan())
    weights = where(isNaN(weights), 0, weights);

  g.accumulate(op.getValue(), dot(transposeMatrix(weights), dy));
  Term dWeights = dot(dy, transposeMatrix(g.wide(op.getValue())));
  Term dScores = getSoftmaxGradient(weights, dWeights, last);
  if (op.getBias())
    g.accumulate(op.getBias(), dScores);
  dScores = dScores * scale;
  g.accumulate(op.getQuery(), dot(dScores, key));
  g.accumulate(op.getKey(), dot(transposeMatrix(dScores), query));
}

void autodiff::addCompositeRules(Rules &rules) {
  rules.add<SoftmaxOp>(softmax);
  rules.add<LogSoftmaxOp>(logSoftmax);
  rules.add<LayerNormOp>(layerNorm);
  rules.add<BatchNormOp>(batchNorm);
  rules.add<GeluOp>(gelu);
  rules.add<AttentionOp>(attention);
}
