//===- FusedOps.cpp - The ops that Grappler makes of several --------------===//
//
// Each is taken apart again: kiln fuses for itself.
//
//===----------------------------------------------------------------------===//

#include "Images.h"
#include "kiln/Builder/Layers.h"

namespace kiln::tf {

TF_IMPORTER(Conv2D);
TF_IMPORTER(MatMul);

static Expr activate(Node &node, StringRef op, Expr x) {
  if (op == "Relu")
    return apply<MaxOp>(x, 0);
  if (op == "Relu6")
    return clamp(x, 0, 6);
  if (op == "Elu")
    return exponentialUnit(x, 1);
  if (op == "LeakyRelu")
    return rectify(x, x * node.getFloat("leakyrelu_alpha"));
  if (op == "Tanh")
    return apply<TanhOp>(x);
  if (op == "Sigmoid")
    return apply<SigmoidOp>(x);
  if (op == "GeluExact" || op == "GeluApproximate")
    return node.getBuilder().create<GeluOp>(x.getValue(), op != "GeluExact");
  fail("kiln does not know the fused op '", op,
       "'; export the graph as it was before Grappler optimized it");
}

/// Applies `fused_ops` to `x`, whose channels lie along `axis`. They take their
/// operands in turn from those after the first two.
static Expr applyFusedOps(Node &node, Expr x, int64_t axis) {
  int64_t next = 2;
  auto takeVector = [&] {
    Expr vector = convert(node.input(next++), x.getDType());
    return conform(vector, x.getDim(axis), "an operand of a fused op");
  };
  for (StringRef op : node.getStrings("fused_ops")) {
    if (op == "BiasAdd") {
      x = x + alongAxis(takeVector(), axis, x.getRank());
    } else if (op == "Add") {
      x = x + node.input(next++);
    } else if (op == "FusedBatchNorm") {
      std::array<Value, 4> vectors;
      std::ranges::generate(vectors, takeVector);
      x = node.getBuilder().create<BatchNormOp>(
          x.getValue(), vectors[0], vectors[1], vectors[2], vectors[3],
          x.resolveAxis(axis), llvm::APFloat(node.getFloat("epsilon")));
    } else {
      x = activate(node, op, x);
    }
  }
  return x;
}

TF_IMPORTER(FusedConv2D) {
  if (node.has("filter_format") && node.getString("filter_format") != "HWIO")
    fail("the filter's format must be HWIO");
  return applyFusedOps(node, importConv2D(node).tensor,
                       Layout(node).getChannelAxis());
}

TF_IMPORTER(FusedMatMul) {
  return applyFusedOps(node, importMatMul(node).tensor, -1);
}

} // namespace kiln::tf
