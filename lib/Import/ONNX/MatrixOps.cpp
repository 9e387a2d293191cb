//===- MatrixOps.cpp - Matrix products ------------------------------------===//

#include "OpTable.h"

#include <cmath>

using namespace kiln;
using namespace kiln::onnx;

Binding onnx::importMatMul(Node &node) {
  Expr a = node.input(0);
  return matmul(a, node.input(1));
}

Binding onnx::importGemm(Node &node) {
  Expr a = node.input(0), b = node.input(1);
  expectRank(b, 2, "input B");
  if (node.getFlag("transA") && a.getRank() > 1)
    a = moveAxis(a, -1, -2);
  if (node.getFlag("transB"))
    b = transpose(b, {1, 0});
  auto scale = [](Expr x, double factor) {
    if (factor == 1)
      return x;
    if (isFloat(x.getDType()) || factor == std::trunc(factor))
      return x * factor;
    return convert(convert(x, DType::F64) * factor, x.getDType());
  };
  Expr result = scale(matmul(a, b), node.getFloat("alpha", 1));
  double beta = node.getFloat("beta", 1);
  if (!node.hasInput(2) || beta == 0)
    return result;
  return result + broadcastTo(scale(node.input(2), beta), result.getShape());
}

Binding onnx::importEinsum(Node &node) {
  return einsum(node.getString("equation"), node.getInputs());
}
