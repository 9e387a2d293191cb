//===- MicrosoftActivationOps.cpp - Activations with a bias ---------------===//

#include "MicrosoftOps.h"

using namespace kiln;
using namespace kiln::onnx;

static Expr gelu(Expr x, bool isApproximate) {
  return x.getBuilder().create<GeluOp>(x.getValue(), isApproximate);
}

/// Adds input `index`, a vector, along the last axis of `x`.
static Expr addBias(Node &node, Expr x, int64_t index) {
  return x + conform(node.input(index), x.getDim(-1), "the bias");
}

Binding microsoft::importBiasAdd(Node &node) {
  Expr x = addBias(node, node.input(0), 1);
  return x + conform(node.input(2), x.getShape(), "the skip input");
}

Binding microsoft::importGelu(Node &node) {
  return gelu(node.input(0), /*isApproximate=*/false);
}

Binding microsoft::importBiasGelu(Node &node) {
  return gelu(addBias(node, node.input(0), 1), /*isApproximate=*/false);
}

Binding microsoft::importFastGelu(Node &node) {
  Expr x = node.input(0);
  return gelu(node.hasInput(1) ? addBias(node, x, 1) : x,
              /*isApproximate=*/true);
}

Binding microsoft::importGemmFastGelu(Node &node) {
  Expr x = node.input(0);
  x = matmul(x, node.input(1));
  return gelu(node.hasInput(2) ? addBias(node, x, 2) : x,
              /*isApproximate=*/true);
}

Binding microsoft::importBiasSplitGelu(Node &node) {
  Expr x = addBias(node, node.input(0), 1);
  Expr halves = splitAxis(x, -1, {2, -1});
  auto getHalf = [&](int64_t half) {
    return squeeze(take(halves, -2, half, 1), -2);
  };
  Expr value = getHalf(0);
  return value * gelu(getHalf(1), /*isApproximate=*/false);
}

Binding microsoft::importQuickGelu(Node &node) {
  Expr x = node.input(0);
  double alpha = node.getFloat("alpha", 1.702f);
  return x * apply<SigmoidOp>(alpha == 1 ? x : x * alpha);
}

/// The softmax is over all the axes from `axis` on. Each row of the bias serves
/// several rows of the input: neighbours, or else rows that are evenly spaced.
Binding microsoft::importBiasSoftmax(Node &node) {
  Expr x = node.input(0);
  int64_t axis = x.resolveAxis(node.getInt("axis", 1));
  Dim rows = product(x.getShape().take_front(axis));
  Dim width = product(x.getShape().drop_front(axis));
  Expr bias = reshape(node.input(1), {-1, width});
  bool isInner = node.getInt("is_inner_broadcast") != 0;
  Expr grouped = splitAxis(view(x, {rows, width}), 0,
                           isInner ? Shape{bias.getDim(0), -1}
                                   : Shape{-1, bias.getDim(0)});
  Expr sum = grouped + unsqueeze(bias, isInner ? 1 : 0);
  return view(node.getBuilder().create<SoftmaxOp>(sum.getValue(), Axes{2}),
              x.getShape());
}
