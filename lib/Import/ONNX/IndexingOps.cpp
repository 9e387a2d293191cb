//===- IndexingOps.cpp - Ops that work by index ---------------------------===//

#include "Kiln/IR/Constants.h"
#include "OpTable.h"
#include "kiln/Builder/Arrays.h"
#include "kiln/Builder/DataSizes.h"
#include "kiln/Builder/Sets.h"

using namespace kiln;
using namespace kiln::onnx;

Binding onnx::importGather(Node &node) {
  return gather(node.input(0), node.input(1), node.getInt("axis", 0));
}

Binding onnx::importGatherElements(Node &node) {
  return gatherElements(node.input(0), node.input(1), node.getInt("axis", 0));
}

Binding onnx::importGatherND(Node &node) {
  return gatherND(node.input(0), node.input(1), node.getInt("batch_dims", 0));
}

/// Applies `scatter` to the node's data and updates with its reduction.
static Expr importScatterWith(
    Node &node,
    function_ref<Expr(Expr, Expr, std::optional<Combiner>)> scatter) {
  auto combiner = node.getChoice<std::optional<Combiner>>(
      "reduction", {{"none", std::nullopt},
                    {"add", Combiner::Add},
                    {"mul", Combiner::Mul},
                    {"max", Combiner::Max},
                    {"min", Combiner::Min},
                    {"mean", Combiner::Add}});
  Expr x = node.input(0), updates = node.input(2);
  if (node.getString("reduction", "") != "mean")
    return scatter(x, updates, combiner);

  if (!isFloat(x.getDType()))
    fail("the reduction 'mean' is supported only for floats");
  DType wide = std::max(x.getDType(), DType::F32);
  auto onesLike = [&](Expr like) {
    return node.getBuilder().splat(like.getShape(), wide, 1);
  };
  Expr sums = scatter(convert(x, wide), convert(updates, wide), combiner);
  return convert(sums / scatter(onesLike(x), onesLike(updates), combiner),
                 x.getDType());
}

Binding onnx::importScatterElements(Node &node) {
  return importScatterWith(node, [&](Expr x, Expr updates, auto combiner) {
    return scatterElements(x, node.input(1), updates, node.getInt("axis", 0),
                           combiner);
  });
}

Binding onnx::importScatter(Node &node) { return importScatterElements(node); }

Binding onnx::importScatterND(Node &node) {
  return importScatterWith(node, [&](Expr x, Expr updates, auto combiner) {
    return scatterND(x, node.input(1), updates, combiner);
  });
}

Binding onnx::importTensorScatter(Node &node) {
  Expr cache = node.input(0), update = node.input(1);
  int64_t rank = cache.getRank();
  int64_t axis = cache.resolveAxis(node.getInt("axis", -2));
  Shape shape(cache.getShape());
  shape[axis] = update.getDim(axis);
  update = conform(update, shape, "the update");

  Expr at = iota(node.getBuilder(), shape[axis], axis, rank);
  if (node.hasInput(2))
    at = at + alongAxis(node.input(2), 0, rank);
  if (node.getChoice<bool>("mode", {{"linear", false}, {"circular", true}}))
    at = modulo(at, cache.getDim(axis));
  at = checkIndices(at, cache.getDim(axis), /*allowNegative=*/false);
  return scatterElements(cache, broadcastTo(at, shape), update, axis, {});
}

Binding onnx::importReverseSequence(Node &node) {
  Expr x = node.input(0);
  Axes axes = resolveAxes(
      {node.getInt("batch_axis", 1), node.getInt("time_axis", 0)}, x.getRank());
  if (std::max(axes[0], axes[1]) != 1)
    fail("the batch and time axes must be the first two");
  return reverseSequences(x, node.input(1), axes[0], axes[1]);
}

Binding onnx::importOneHot(Node &node) {
  Builder &builder = node.getBuilder();
  Dim depth = toSize(convert(node.getScalar(1), DType::I64), "the depth");
  int64_t axis = node.getInt("axis", -1);
  Expr indices = unsqueeze(convert(node.input(0), DType::I64), axis);
  if (node.getOpset() >= 11)
    indices = where(indices < 0, indices + depth, indices);
  Expr isOn = equal(indices, iota(builder, depth, axis, indices.getRank()));
  SmallVector<Expr> values = split(flatten(node.input(2)), 0, {1, 1});
  return where(isOn, values[1], values[0]);
}

Binding onnx::importNonZero(Node &node) {
  Builder &builder = node.getBuilder();
  Expr x = node.input(0);
  // ONNX Runtime takes a scalar for a vector.
  if (x.getRank() == 0)
    x = flatten(x);
  // Old exporters write a range as the NonZero of a ConstantOfShape.
  std::optional<Tensor> fill = getSplatValue(node.getBinding(0).tensor);
  if (!fill)
    return findNonZero(x, 0);
  if (fill->getAsDouble(0) == 0)
    return builder.splat({x.getRank(), 0}, DType::I64, 0);
  SmallVector<Expr> rows;
  for (int64_t axis : llvm::seq(x.getRank())) {
    Expr positions = iota(builder, x.getDim(axis), axis, x.getRank());
    rows.push_back(unsqueeze(flatten(broadcastTo(positions, x.getShape())), 0));
  }
  return concat(rows, 0);
}

/// The first input and the axis, or without one, all its elements in a row.
static std::pair<Expr, int64_t> getSlices(Node &node) {
  if (node.has("axis"))
    return {node.input(0), node.getInt("axis")};
  return {flatten(node.input(0)), 0};
}

Binding onnx::importCompress(Node &node) {
  auto [x, axis] = getSlices(node);
  Expr mask = convert(node.input(1), DType::Bool);
  expectRank(mask, 1, "the condition");
  Dim length = node.getBuilder().getFacts().simplify(
      minimum(mask.getDim(0), x.getDim(axis)));
  return lookUp(x, findTrue(take(mask, 0, 0, length)), axis);
}

Binding onnx::importUnique(Node &node) {
  auto [x, axis] = getSlices(node);
  Distinct distinct = findDistinct(
      x, axis, {.isSorted = node.getFlag("sorted", true), .mergesNaNs = true});
  node.setOutput(1, distinct.firsts);
  node.setOutput(2, distinct.numbers);
  node.setOutput(3, distinct.counts);
  return lookUp(x, distinct.firsts, axis);
}

/// For each element of a matrix like the last two axes of `x`, how far it lies
/// above the main diagonal.
static Expr getDiagonalsOf(Expr x) {
  expectRankAtLeast(x, 2, "the input");
  return getDiagonals(x.getBuilder(), x.getDim(-2), x.getDim(-1));
}

Binding onnx::importEyeLike(Node &node) {
  Expr x = node.input(0);
  expectRank(x, 2, "the input");
  return convert(equal(getDiagonalsOf(x), node.getInt("k", 0)),
                 node.has("dtype") ? toDType(node.getInt("dtype"), "the result")
                                   : x.getDType());
}

Binding onnx::importTrilu(Node &node) {
  Expr x = node.input(0);
  Operand diagonal = node.hasInput(1) ? node.getScalar(1) : Operand(0);
  Predicate keep = node.getFlag("upper", true) ? Predicate::GE : Predicate::LE;
  return where(compare(keep, getDiagonalsOf(x), diagonal), x, 0);
}
