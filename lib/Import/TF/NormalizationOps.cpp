//===- NormalizationOps.cpp - Batch norm and local response norm ----------===//
//
// A batch norm's reserve spaces hold what TensorFlow's CPU kernel puts there:
// the mean and the biased variance that it normalized with.
//
//===----------------------------------------------------------------------===//

#include "Images.h"
#include "kiln/Builder/Layers.h"

namespace kiln::tf {

namespace {
/// The image that a batch norm or its gradient works on.
struct Batch {
  Batch(Node &node, int64_t index) : node(node), x(node.input(index)) {
    Layout layout(node);
    expectRank(x, layout.getRank(), "the input");
    axis = x.resolveAxis(layout.getChannelAxis());
    others = axisRange(0, x.getRank());
    llvm::erase(others, axis);
    for (int64_t other : others)
      count = count * x.getDim(other);
  }

  /// A mean may spell the number of channels more simply than `x` does.
  Expr perChannel(Expr vector, const Twine &what) const {
    return conform(convert(vector, x.getDType()), x.getDim(axis), what);
  }
  Expr getVector(int64_t index) const {
    return perChannel(node.input(index), "input " + Twine(index));
  }
  Expr spread(Expr vector) const {
    return alongAxis(vector, axis, x.getRank());
  }
  Expr sum(Expr values) const {
    return reduce(Combiner::Add, values, others, /*keepDims=*/false);
  }

  Node &node;
  Expr x;
  int64_t axis;
  Axes others;
  /// The number of samples of each channel.
  Dim count = 1;
};
} // namespace

/// The first version has all its vectors in the type of the image.
static void setVector(Node &node, int64_t index, Expr vector) {
  node.setOutput(index,
                 node.getOp().contains('V') ? vector : node.narrow(vector));
}

/// Inference needs running statistics, which a training node may lack, and
/// would not suit a gradient op that reads the reserve spaces.
static bool usesOwnStatistics(Node &node) {
  return node.getFlag("is_training") &&
         (node.getMode() != Mode::Inference || node.wants(3) ||
          product(node.input(3).getShape()) == 0);
}

TF_IMPORTER(FusedBatchNorm) {
  Batch batch(node, 0);
  Expr x = batch.x, scale = batch.getVector(1), offset = batch.getVector(2);
  std::array<Expr, 2> used, running;
  if (usesOwnStatistics(node)) {
    used = {batch.perChannel(mean(x, batch.others, false), "the mean"),
            batch.perChannel(variance(x, batch.others, false), "the variance")};
    running = {used[0], used[1] * batch.count / maximum(batch.count - 1, 1)};
    if (double share = node.getFloat("exponential_avg_factor"); share != 1)
      for (int64_t i : {0, 1}) {
        Expr kept = batch.getVector(3 + i) * (1 - share);
        running[i] = kept + running[i] * share;
      }
  } else {
    used = running = {batch.getVector(3), batch.getVector(4)};
  }
  for (int64_t i : {0, 1}) {
    setVector(node, 1 + i, apply<StopGradientOp>(running[i]));
    setVector(node, 3 + i, used[i]);
  }
  node.setOutput(5, node.getBuilder().splat({}, DType::F32, 0));
  return node.getBuilder().create<BatchNormOp>(
      x.getValue(), scale.getValue(), offset.getValue(), used[0].getValue(),
      used[1].getValue(), batch.axis, llvm::APFloat(node.getFloat("epsilon")));
}

TF_IMPORTER(FusedBatchNormGrad) {
  Batch batch(node, 1);
  Expr dy = conform(node.input(0), batch.x.getShape(), "the gradient");
  Expr centered = batch.x - batch.spread(batch.getVector(3));
  Expr inverse =
      1 / apply<SqrtOp>(batch.getVector(4) + node.getFloat("epsilon"));
  Expr dScale = batch.sum(dy * centered) * inverse, dOffset = batch.sum(dy);
  setVector(node, 1, dScale);
  setVector(node, 2, dOffset);
  for (int64_t unused : {3, 4})
    setVector(node, unused, node.getBuilder().splat(Dim(0), dy.getDType(), 0));
  if (node.getFlag("is_training")) {
    dy = dy - batch.spread(dOffset / batch.count);
    dy = dy - centered * batch.spread(dScale * inverse / batch.count);
  }
  return dy * batch.spread(batch.getVector(2) * inverse);
}

static Expr normalizeLocally(Node &node, Expr x) {
  expectRank(x, 4, "the input");
  int64_t radius = node.getInt("depth_radius");
  if (radius < 0 || radius > INT32_MAX / 2)
    fail("depth_radius must be from 0 to ", INT32_MAX / 2, ", but is ", radius);
  return moveAxis(localResponseNorm(moveAxis(x, -1, 1), 2 * radius + 1,
                                    node.getFloat("alpha"),
                                    node.getFloat("bias"),
                                    node.getFloat("beta")),
                  1, -1);
}

TF_IMPORTER(LRN) { return normalizeLocally(node, node.input(0)); }

TF_IMPORTER(LRNGrad) {
  Expr dy = node.input(0);
  return backpropagate(node.input(1), dy,
                       [&](Expr x) { return normalizeLocally(node, x); });
}

} // namespace kiln::tf
