//===- MatrixOps.cpp - Matrix products ------------------------------------===//

#include "OpTable.h"
#include "kiln/Builder/Arrays.h"
#include "kiln/Builder/ControlFlow.h"
#include "kiln/Builder/Solvers.h"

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

Binding onnx::importDet(Node &node) {
  Expr pivots = eliminate(conformToSquares(node.input(0))).second;
  return reduce(Combiner::Mul, pivots, 0, false);
}

/// Sorts the selections into blocks of rows that share a group, so that each
/// block is one product. Padding a group's last block at most doubles the work.
Binding onnx::importGroupedMatMul(Node &node) {
  constexpr int64_t kMaxBlockRows = 256;
  Builder &builder = node.getBuilder();
  Expr x = node.input(0), weights = node.input(1), chosen = node.input(2);
  expectRank(x, 2, "the input");
  expectRank(weights, 3, "the weights");
  expectRank(chosen, 2, "group_indices");
  if (node.getFlag("transB"))
    weights = moveAxis(weights, 1, 2);
  Dim groups = weights.getDim(0), choices = chosen.getDim(1);
  chosen = conform(chosen, {x.getDim(0), choices}, "group_indices");
  chosen = checkIndices(chosen, groups, /*allowNegative=*/false);

  Dim total = product(chosen.getShape());
  Dim rows = maximum(minimum(ceilDiv(total, groups), kMaxBlockRows), 1);
  Dim blocks = minimum(total, floorDiv(total, rows) + groups);
  Expr group = flatten(chosen);
  Expr isMember =
      convert(equal(unsqueeze(group, 1), iota(builder, groups)), DType::I64);
  Expr rank =
      lookUp(cumulate(Combiner::Add, isMember, 0, true, false), group, 1, 1);
  Expr needed = (reduce(Combiner::Add, isMember, 0, false) + (rows - 1)) / rows;
  Expr ends = cumulate(Combiner::Add, needed, 0, false, false);
  Expr places = lookUp(ends - needed, group, 0) * rows + rank;
  Expr tokens = scatterAt(builder.splat(blocks * rows, DType::I64, 0), places,
                          iota(builder, total) / choices, 0);

  Expr sorted = lookUp(x, view(tokens, {blocks, rows}), 0);
  Expr owners = searchSorted(ends, iota(builder, blocks), /*upper=*/true);
  Expr products =
      scan(builder, blocks, {}, {sorted, owners},
           [&](ArrayRef<Expr>, ArrayRef<Expr> block) {
             return Trip{{}, {matmul(block[0], lookUp(weights, block[1], 0))}};
           })
          .front();
  Expr result =
      lookUp(mergeAxes(products, 0, 2), view(places, chosen.getShape()), 0);
  if (!node.hasInput(3))
    return result;
  Expr bias = conform(node.input(3), {groups, weights.getDim(2)}, "the bias");
  return result + lookUp(bias, chosen, 0);
}
