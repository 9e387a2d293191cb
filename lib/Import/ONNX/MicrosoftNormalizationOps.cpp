//===- MicrosoftNormalizationOps.cpp - Normalizations of a sum ------------===//

#include "MicrosoftLayers.h"
#include "MicrosoftOps.h"

using namespace kiln;
using namespace kiln::onnx;
using namespace kiln::onnx::microsoft;

static Expr standardize(Expr x, ArrayRef<int64_t> axes, double epsilon) {
  return x.getBuilder().create<LayerNormOp>(x.getValue(), axes,
                                            llvm::APFloat(epsilon));
}

Expr microsoft::normalizeByRMS(Expr x, double epsilon) {
  return x / apply<SqrtOp>(mean(x * x, -1, /*keepDims=*/true) + epsilon);
}

/// Input `index`, which has a number for each position along `axis` of `x`.
static Expr getChannels(Node &node, int64_t index, Expr x, int64_t axis = -1) {
  Expr vector = conform(convert(node.input(index), x.getDType()),
                        x.getDim(axis), "input " + Twine(index));
  return alongAxis(vector, axis, x.getRank());
}

//===----------------------------------------------------------------------===//
// Layer norms
//===----------------------------------------------------------------------===//

static double getLayerEpsilon(Node &node) {
  return node.getFloat("epsilon", 1e-12f);
}

/// The sum of the first two inputs and any bias, which is also an output.
static Expr addSkip(Node &node, int64_t biasIndex) {
  Expr sum = node.input(0);
  expectRankAtLeast(sum, 2, "the input");
  // The bias comes first, where it can join the product that gave the input.
  if (node.hasInput(biasIndex))
    sum = sum + getChannels(node, biasIndex, sum);
  sum = sum + broadcastTo(node.input(1), sum.getShape());
  node.setOutput(3, node.narrow(sum));
  return sum;
}

/// Sets the outputs that training reads.
static void setStatistics(Node &node, Expr x, bool isCentered) {
  if (!node.wants(1) && !node.wants(2))
    return;
  Expr center = mean(x, -1, /*keepDims=*/true);
  if (!isCentered)
    center = node.getBuilder().splat(center.getShape(), x.getDType(), 0);
  Expr spread = mean((x - center) * (x - center), -1, /*keepDims=*/true);
  node.setOutput(1, convert(center, DType::F32));
  node.setOutput(2, convert(1 / apply<SqrtOp>(spread + getLayerEpsilon(node)),
                            DType::F32));
}

Binding microsoft::importSkipLayerNormalization(Node &node) {
  Expr x = addSkip(node, 4);
  setStatistics(node, x, /*isCentered=*/true);
  x = standardize(x, x.getRank() - 1, getLayerEpsilon(node));
  x = x * getChannels(node, 2, x);
  return node.hasInput(3) ? x + getChannels(node, 3, x) : x;
}

Binding microsoft::importSkipSimplifiedLayerNormalization(Node &node) {
  Expr x = addSkip(node, 3);
  setStatistics(node, x, /*isCentered=*/false);
  x = normalizeByRMS(x, getLayerEpsilon(node));
  return x * getChannels(node, 2, x);
}

Binding microsoft::importEmbedLayerNormalization(Node &node) {
  Builder &builder = node.getBuilder();
  Expr words = node.input(0);
  expectRank(words, 2, "input_ids");
  DType type = node.input(2).getDType();
  auto embed = [&](int64_t index, Expr ids) {
    Expr table = node.input(index);
    expectRank(table, 2, "input " + Twine(index));
    Expr rows = lookUp(table, checkIndices(ids, table.getDim(0), false), 0);
    return isNarrowFloat(type) ? convert(rows, DType::F32) : rows;
  };
  Expr sum = embed(2, words);
  auto add = [&](Expr rows) { sum = sum + broadcastTo(rows, sum.getShape()); };
  add(embed(3,
            node.hasInput(8) ? node.input(8) : iota(builder, words.getDim(1))));
  if (node.hasInput(1) || node.hasInput(4))
    add(embed(4, node.input(1)));
  node.setOutput(2, convert(sum, type));

  // The mask's index is its number of ones, which attention takes as a length.
  Expr lengths = builder.splat(words.getDim(0), DType::I32, 0);
  if (node.hasInput(7) && node.wants(1)) {
    Expr mask = conform(node.input(7), words.getShape(), "the mask");
    lengths = reduce(Combiner::Add, convert(equal(mask, 1), DType::I32), 1,
                     /*keepDims=*/false);
  }
  node.setOutput(1, lengths);

  Expr x = standardize(sum, 2, getLayerEpsilon(node));
  x = x * getChannels(node, 5, x);
  return convert(x + getChannels(node, 6, x), type);
}

//===----------------------------------------------------------------------===//
// Group norms
//===----------------------------------------------------------------------===//

static int64_t getChannelAxis(Node &node) {
  expectRank(node.input(0), 4, "the input");
  return node.getFlag("channels_last", true) ? 3 : 1;
}

static Expr normalizeGroups(Node &node, Expr x) {
  int64_t axis = getChannelAxis(node), groups = node.getInt("groups");
  if (groups < 1)
    fail("the number of groups must be positive, but is ", groups);
  Axes axes = axisRange(1, 5);
  llvm::erase(axes, axis);
  x = view(standardize(splitAxis(x, axis, {groups, -1}), axes,
                       node.getFloat("epsilon", 1e-5f)),
           x.getShape());
  x = x * getChannels(node, 1, x, axis);
  x = x + getChannels(node, 2, x, axis);
  int64_t activation = node.getInt("activation");
  if (activation != 0 && activation != 1)
    fail("the activation must be 0 for none or 1 for SiLU, but is ",
         activation);
  return activation ? x * apply<SigmoidOp>(x) : x;
}

Binding microsoft::importGroupNorm(Node &node) {
  return normalizeGroups(node, node.input(0));
}

Binding microsoft::importSkipGroupNorm(Node &node) {
  int64_t axis = getChannelAxis(node);
  Expr sum = node.input(0), skip = node.input(3);
  if (node.hasInput(4))
    sum = sum + getChannels(node, 4, sum, axis);
  if (skip.getRank() == 2)
    skip = unsqueeze(skip, axis == 1 ? Axes{2, 3} : Axes{1, 2});
  sum = sum + broadcastTo(skip, sum.getShape());
  node.setOutput(1, node.narrow(sum));
  return normalizeGroups(node, sum);
}
