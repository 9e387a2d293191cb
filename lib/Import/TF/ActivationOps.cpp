//===- ActivationOps.cpp - Activations, biases and losses -----------------===//
//
// An activation's gradient op takes the incoming gradient first, and then the
// activation's input or its result.
//
//===----------------------------------------------------------------------===//

#include "Images.h"
#include "kiln/Builder/ControlFlow.h"
#include "kiln/Builder/Layers.h"

namespace kiln::tf {

static constexpr double kSeluScale = 1.0507009873554805;
static constexpr double kSeluAlpha = 1.6732632423543772;

static std::pair<Expr, Expr> getGradientOperands(Node &node) {
  Expr dy = node.input(0), x = node.input(1);
  expectSameType(dy, x);
  return {conform(dy, x.getShape(), "the gradient"), x};
}

TF_IMPORTER(Relu) { return apply<MaxOp>(node.input(0), 0); }

TF_IMPORTER(ReluGrad) {
  auto [dy, x] = getGradientOperands(node);
  return where(x > 0, dy, 0);
}

TF_IMPORTER(Relu6) { return clamp(node.input(0), 0, 6); }

TF_IMPORTER(Relu6Grad) {
  auto [dy, x] = getGradientOperands(node);
  Expr isPositive = x > 0;
  return where(isPositive & (x < 6), dy, 0);
}

TF_IMPORTER(LeakyRelu) {
  Expr x = node.input(0);
  return rectify(x, x * node.getFloat("alpha"));
}

TF_IMPORTER(LeakyReluGrad) {
  auto [dy, x] = getGradientOperands(node);
  Expr leaked = dy * node.getFloat("alpha");
  return where(x > 0, dy, leaked);
}

TF_IMPORTER(Elu) { return exponentialUnit(node.input(0), 1); }

TF_IMPORTER(EluGrad) {
  auto [dy, y] = getGradientOperands(node);
  Expr damped = dy * (y + 1);
  return where(y < 0, damped, dy);
}

/// At 0 the slope is that of the right side.
TF_IMPORTER(Selu) {
  Expr x = node.input(0), curved = exponentialUnit(x, kSeluAlpha);
  return where(x < 0, curved, x) * kSeluScale;
}

TF_IMPORTER(SeluGrad) {
  auto [dy, y] = getGradientOperands(node);
  Expr slope = y + kSeluScale * kSeluAlpha;
  return dy * where(y < 0, slope, kSeluScale);
}

TF_IMPORTER(Softplus) { return softplus(node.input(0)); }

TF_IMPORTER(SoftplusGrad) {
  auto [dy, x] = getGradientOperands(node);
  return dy * apply<SigmoidOp>(x);
}

TF_IMPORTER(Softsign) { return softsign(node.input(0)); }

TF_IMPORTER(SoftsignGrad) {
  auto [dy, x] = getGradientOperands(node);
  Expr divisor = apply<AbsOp>(x) + 1;
  return dy / (divisor * divisor);
}

template <typename Op>
static Expr applyAlongLastAxis(Expr x) {
  expectRankAtLeast(x, 1, "the logits");
  return x.getBuilder().create<Op>(x.getValue(), Axes{x.getRank() - 1});
}

TF_IMPORTER(Softmax) { return applyAlongLastAxis<SoftmaxOp>(node.input(0)); }

TF_IMPORTER(LogSoftmax) {
  return applyAlongLastAxis<LogSoftmaxOp>(node.input(0));
}

//===----------------------------------------------------------------------===//
// Biases
//===----------------------------------------------------------------------===//

/// These ops take a tensor of any rank, whatever their format's name suggests.
static int64_t getBiasAxis(Node &node, Expr x) {
  return x.resolveAxis(
      node.getOp() == "BiasAddV1" ? -1 : Layout(node).getChannelAxis());
}

TF_IMPORTER(BiasAdd) {
  Expr x = node.input(0);
  int64_t axis = getBiasAxis(node, x);
  Expr bias = conform(node.input(1), x.getDim(axis), "the bias");
  return x + alongAxis(bias, axis, x.getRank());
}

TF_IMPORTER(BiasAddGrad) {
  Expr dy = node.input(0);
  Axes others = axisRange(0, dy.getRank());
  llvm::erase(others, getBiasAxis(node, dy));
  return reduce(Combiner::Add, dy, others, /*keepDims=*/false);
}

//===----------------------------------------------------------------------===//
// Losses
//===----------------------------------------------------------------------===//

TF_IMPORTER(L2Loss) {
  Expr x = node.input(0);
  return reduceAll(Combiner::Add, x * x) * 0.5;
}

/// TensorFlow's gradient takes each row of labels to add up to 1, and the
/// second output not to depend on them.
TF_IMPORTER(SoftmaxCrossEntropyWithLogits) {
  Exprs both = broadcastOperands({node.input(0), node.input(1)});
  Expr logits = both[0], labels = both[1];
  expectRank(logits, 2, "the logits");
  Expr logs = applyAlongLastAxis<LogSoftmaxOp>(logits);
  Expr slopes = apply<ExpOp>(logs);
  slopes = slopes - apply<StopGradientOp>(labels);
  node.setOutput(1, node.narrow(slopes));
  Expr loss = reduce(Combiner::Add, labels * -logs, 1, /*keepDims=*/false);
  return withGradient(loss, both, [&](Expr dy) {
    dy = unsqueeze(dy, 1);
    return Exprs{dy * slopes, -dy * logs};
  });
}

TF_IMPORTER(SparseSoftmaxCrossEntropyWithLogits) {
  Expr logits = node.input(0);
  expectRank(logits, 2, "the logits");
  Dim classes = logits.getDim(1);
  Expr labels =
      checkIndices(conform(node.input(1), logits.getDim(0), "the labels"),
                   classes, /*allowNegative=*/false);
  Expr logs = applyAlongLastAxis<LogSoftmaxOp>(logits);
  Expr positions = iota(node.getBuilder(), classes);
  Expr isLabel = equal(positions, unsqueeze(labels, 1));
  Expr chances = apply<ExpOp>(logs);
  Expr slopes = chances - convert(isLabel, logits.getDType());
  node.setOutput(1, node.narrow(slopes));
  // The gradient of the lookup would be a scatter, and a pass of its own.
  return withGradient(-lookUp(logs, labels, 1, 1), logits, [&](Expr dy) {
    return Exprs{unsqueeze(dy, 1) * slopes};
  });
}

} // namespace kiln::tf
