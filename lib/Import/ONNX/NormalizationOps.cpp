//===- NormalizationOps.cpp - Normalizations ------------------------------===//

#include "OpTable.h"
#include "kiln/Builder/Layers.h"
#include "kiln/Builder/Variables.h"

using namespace kiln;
using namespace kiln::onnx;

static double getEpsilon(Node &node) { return node.getFloat("epsilon", 1e-5f); }

/// The first input, in float64 if `stash_type` asks for that. Nothing is
/// computed in less than float32.
static Expr getStashed(Node &node) {
  Expr x = node.input(0);
  DType stash = toDType(node.getInt("stash_type", 1), "stash_type");
  return convert(x, std::max(x.getDType(), stash));
}

static Axes getTrailingAxes(Node &node, Expr x) {
  return axisRange(x.resolveAxis(node.getInt("axis", -1)), x.getRank());
}

static Expr standardize(Node &node, Expr x, ArrayRef<int64_t> axes) {
  return node.getBuilder().create<LayerNormOp>(x.getValue(), axes,
                                               llvm::APFloat(getEpsilon(node)));
}

/// Applies inputs 1 and 2, the scale and the optional bias, along `axis` if
/// there is one and else by broadcasting.
static Expr scaleAndShift(Node &node, Expr x, std::optional<int64_t> axis) {
  auto getOperand = [&](int64_t index) {
    Expr operand = convert(node.input(index), x.getDType());
    return broadcastTo(axis ? alongAxis(operand, *axis, x.getRank()) : operand,
                       x.getShape());
  };
  x = x * getOperand(1);
  return node.hasInput(2) ? x + getOperand(2) : x;
}

Binding onnx::importLayerNormalization(Node &node) {
  Expr x = getStashed(node);
  Axes axes = getTrailingAxes(node, x);
  DType stash = toDType(node.getInt("stash_type", 1), "stash_type");
  if (node.wants(1))
    node.setOutput(1, convert(mean(x, axes, /*keepDims=*/true), stash));
  if (node.wants(2)) {
    Expr spread = variance(x, axes, /*keepDims=*/true);
    node.setOutput(
        2, convert(1 / apply<SqrtOp>(spread + getEpsilon(node)), stash));
  }
  return scaleAndShift(node, standardize(node, x, axes), std::nullopt);
}

Binding onnx::importRMSNormalization(Node &node) {
  Expr x = getStashed(node);
  Expr meanSquare = mean(x * x, getTrailingAxes(node, x), /*keepDims=*/true);
  Expr result = scaleAndShift(
      node, x / apply<SqrtOp>(meanSquare + getEpsilon(node)), std::nullopt);
  node.narrowLike(1);
  return result;
}

Binding onnx::importSimplifiedLayerNormalization(Node &node) {
  return importRMSNormalization(node);
}

Binding onnx::importInstanceNormalization(Node &node) {
  Expr x = node.input(0);
  expectRankAtLeast(x, 3, "the input");
  return scaleAndShift(node, standardize(node, x, axisRange(2, x.getRank())),
                       1);
}

Binding onnx::importGroupNormalization(Node &node) {
  Expr x = getStashed(node);
  int64_t groups = node.getInt("num_groups");
  if (groups < 1)
    fail("num_groups must be positive, but is ", groups);
  Expr grouped = splitAxis(x, 1, {groups, -1});
  grouped = standardize(node, grouped, axisRange(2, grouped.getRank()));
  // Opset 18 has a scale and bias for each group, not each channel.
  if (node.getOpset() < 21)
    return view(scaleAndShift(node, grouped, 1), x.getShape());
  return scaleAndShift(node, view(grouped, x.getShape()), 1);
}

/// Blends a batch's statistic into the running one that is input `index`, and
/// in a training step keeps the result. Each has `count` samples.
static void trackStatistic(Node &node, int64_t index, Expr batch, Dim count) {
  Builder &builder = node.getBuilder();
  Expr running = node.getBinding(index).tensor;
  VariableOp variable;
  if (auto weight = running.getValue().getDefiningOp<WeightOp>();
      weight && node.getMode() == Mode::Training &&
      !weight->hasAttr(kBakedAttr)) {
    variable =
        declareVariable(builder.getModule(), weight.getKey(), weight.getType());
    running = read(builder, variable);
    // ONNX tracks the biased variance, and PyTorch the unbiased one.
    if (index == 4 && node.isFromPyTorch())
      batch = batch * count / maximum(count - 1, 1);
  }
  double momentum = node.getFloat("momentum", 0.9f);
  Expr blend = convert(convert(running, batch.getDType()) * momentum +
                           view(batch, running.getShape()) * (1 - momentum),
                       running.getDType());
  if (variable)
    write(variable, blend);
  node.setOutput(index - 2, blend);
}

Binding onnx::importBatchNormalization(Node &node) {
  Expr input = node.input(0);
  expectRankAtLeast(input, 1, "the input");
  Expr x = input.getRank() == 1 ? unsqueeze(input, 1) : input;
  if (!node.getFlag("spatial", true))
    x = mergeAxes(x, 1, x.getRank() - 1);
  auto getVector = [&](int64_t index) {
    return conform(flatten(convert(node.input(index), x.getDType())),
                   x.getDim(1), "input " + Twine(index));
  };
  Expr scale = getVector(1), bias = getVector(2);
  std::array<Expr, 2> statistics = {getVector(3), getVector(4)};

  // Before opset 14, training mode shows only in having more outputs.
  if (node.getMode() != Mode::Inference &&
      node.getFlag("training_mode",
                   node.getOpset() < 14 && node.getNumOutputs() > 1)) {
    Axes axes = axisRange(0, x.getRank());
    llvm::erase(axes, 1);
    statistics = {mean(x, axes, false), variance(x, axes, false)};
    Dim count = x.getDim(0) * product(x.getShape().drop_front(2));
    trackStatistic(node, 3, statistics[0], count);
    trackStatistic(node, 4, statistics[1], count);
    // A mean may spell the number of channels more simply than `x` does.
    for (Expr &statistic : statistics)
      statistic = view(statistic, scale.getShape());
  } else {
    node.setOutput(1, node.getBinding(3));
    node.setOutput(2, node.getBinding(4));
  }
  return view(node.getBuilder().create<BatchNormOp>(
                  x.getValue(), scale.getValue(), bias.getValue(),
                  statistics[0].getValue(), statistics[1].getValue(), 1,
                  llvm::APFloat(getEpsilon(node))),
              input.getShape());
}

Binding onnx::importMeanVarianceNormalization(Node &node) {
  Expr x = node.input(0);
  Axes axes = node.getAxesOperand(1).value_or(Axes{0, 2, 3});
  if (axes.empty())
    axes = axisRange(0, x.getRank());
  Expr deviation = apply<SqrtOp>(variance(x, axes, /*keepDims=*/true));
  Expr centered = x - mean(x, axes, /*keepDims=*/true);
  return centered / (deviation + node.getFloat("epsilon", 1e-9f));
}

Binding onnx::importLpNormalization(Node &node) {
  Expr x = node.input(0);
  int64_t order = node.getInt("p", 2);
  if (order != 1 && order != 2)
    fail("p must be 1 or 2, but is ", order);
  Expr norm = reduce(Combiner::Add, order == 1 ? apply<AbsOp>(x) : x * x,
                     node.getInt("axis", -1), /*keepDims=*/true);
  // Dividing by zero would make the gradient NaN, even if it is not chosen.
  Expr isZero = equal(norm, 0);
  norm = where(isZero, 1, norm);
  return where(isZero, 0, x / (order == 2 ? apply<SqrtOp>(norm) : norm));
}

Binding onnx::importLRN(Node &node) {
  Expr x = node.input(0);
  expectRankAtLeast(x, 2, "the input");
  int64_t size = node.getInt("size");
  if (size < 1)
    fail("the size must be positive, but is ", size);
  return localResponseNorm(
      x, size, node.getFloat("alpha", 1e-4f) / double(size),
      node.getFloat("bias", 1), node.getFloat("beta", 0.75f));
}
