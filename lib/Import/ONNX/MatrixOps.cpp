//===- MatrixOps.cpp - Matrix products and attention ----------------------===//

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

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

/// [batch, sequence, hidden] to [batch, sequence, head, feature].
static Expr splitHeads(Node &node, Expr x, StringRef attribute) {
  int64_t heads = node.getInt(attribute);
  if (heads < 1)
    fail(attribute, " must be positive, but is ", heads);
  return splitAxis(x, 2, {heads, -1});
}

/// An input as [batch, head, sequence, feature].
static Expr getHeads(Node &node, int64_t index, StringRef attribute) {
  Expr x = node.input(index);
  if (x.getRank() == 3)
    return moveAxis(splitHeads(node, x, attribute), 2, 1);
  expectRank(x, 4, "input " + Twine(index));
  if (node.has(attribute) && x.getDim(1) != node.getInt(attribute))
    fail(attribute, " does not agree with the shape ", x.getShape());
  return x;
}

/// Which keys each query may see by its position, or null for all.
static Expr getVisibleKeys(Node &node, Dim queries, Dim keys) {
  Builder &builder = node.getBuilder();
  Expr key = iota(builder, keys), query = iota(builder, queries, 0, 2);
  Expr visible;
  auto restrict = [&](Expr condition) {
    visible = visible ? visible & condition : condition;
  };
  if (node.hasInput(4))
    query = query + node.input(4).getDim(2);
  if (node.hasInput(6)) {
    if (node.hasInput(4))
      fail("nonpad_kv_seqlen cannot be combined with past_key");
    Expr lengths = alongAxis(node.input(6), 0, 4);
    query = query + (lengths - queries);
    restrict(key < lengths);
  }
  if (node.getFlag("is_causal"))
    restrict(key <= query);
  if (int64_t left = node.getInt("left_window_size", -1); left >= 0)
    restrict(query - key <= left);
  if (int64_t right = node.getInt("right_window_size", -1); right >= 0)
    restrict(key - query <= right);
  return visible;
}

/// What is added to the scores, or null.
static Expr getAttentionBias(Node &node, Expr scores) {
  Dim keys = scores.getDim(-1);
  DType type = scores.getDType();
  auto toBias = [&](Expr allowed) {
    return where(allowed, node.getBuilder().splat({}, type, 0), -HUGE_VAL);
  };
  Expr bias;
  if (node.hasInput(3)) {
    Expr mask = node.input(3);
    bias = mask.getDType() == DType::Bool ? toBias(mask) : convert(mask, type);
    // From opset 24 on, a short mask hides the remaining keys.
    if (node.getOpset() >= 24 && mask.getRank() > 0) {
      Dim missing = keys - mask.getDim(-1);
      requireSize(node.getBuilder(), missing,
                  "the keys less the mask's length");
      bias = padAxis(bias, -1, 0, missing, Tensor::scalar(type, -HUGE_VAL));
    }
  }
  if (Expr visible = getVisibleKeys(node, scores.getDim(-2), keys))
    bias = bias ? bias + toBias(visible) : toBias(visible);
  return bias;
}

/// A product in which several heads of `a` may share one of `b`.
static Expr multiplyHeads(Expr a, Expr b) {
  if (a.getDim(1) == b.getDim(1))
    return matmul(a, b);
  Expr grouped = splitAxis(a, 1, {b.getDim(1), -1});
  return mergeAxes(matmul(grouped, unsqueeze(b, 2)), 1, 2);
}

Binding onnx::importAttention(Node &node) {
  Builder &builder = node.getBuilder();
  Expr query = getHeads(node, 0, "q_num_heads");
  Expr key = getHeads(node, 1, "kv_num_heads");
  Expr value = getHeads(node, 2, "kv_num_heads");
  if (node.hasInput(4) || node.hasInput(5)) {
    key = concat({node.input(4), key}, 2);
    value = concat({node.input(5), value}, 2);
  }
  node.setOutput(1, node.narrow(key));
  node.setOutput(2, convert(value, node.getBinding(2).tensor.getDType()));

  Expr scores = multiplyHeads(query, moveAxis(key, -1, -2));
  DType type = scores.getDType();
  if (node.has("scale"))
    scores = scores * node.getFloat("scale", 1);
  else
    scores = scores *
             (1 / apply<SqrtOp>(convert(builder.size(query.getDim(-1)), type)));
  SmallVector<Expr> stages = {scores};
  if (double cap = node.getFloat("softcap", 0); cap > 0)
    scores = apply<TanhOp>(scores / cap) * cap;
  stages.push_back(scores);
  Expr bias = getAttentionBias(node, scores);
  if (bias)
    scores = scores + broadcastTo(bias, scores.getShape());
  stages.push_back(scores);

  DType precision = toDType(node.getInt("softmax_precision", 1), "the softmax");
  Expr weights = builder.create<SoftmaxOp>(
      convert(scores, std::max(type, precision)).getValue(), Axes{3});
  weights = convert(weights, type);
  // A query that may see no key gives zeros.
  if (bias && bias.getRank() > 0)
    weights = where(equal(reduce(Combiner::Max, bias, -1, true), -HUGE_VAL), 0,
                    weights);
  stages.push_back(weights);

  int64_t stage = node.getInt("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages))
    fail("qk_matmul_output_mode must be 0 to 3, but is ", stage);
  node.setOutput(3, node.narrow(stages[stage]));

  Expr result = multiplyHeads(weights, convert(value, type));
  return node.input(0).getRank() == 3 ? mergeAxes(moveAxis(result, 1, 2), 2, 2)
                                      : result;
}

Binding onnx::importRotaryEmbedding(Node &node) {
  Expr input = node.input(0);
  bool isFlat = input.getRank() == 3;
  Expr x = isFlat ? splitHeads(node, input, "num_heads") : input;
  expectRank(x, 4, "the input");
  Dim width = node.getInt("rotary_embedding_dim", 0);
  width = width == 0 ? x.getDim(-1) : width;
  SmallVector<Expr> parts = split(x, -1, {width, x.getDim(-1) - width});

  bool interleaved = node.getFlag("interleaved");
  int64_t pairAxis = interleaved ? 4 : 3;
  Expr pairs =
      splitAxis(parts[0], -1, interleaved ? Shape{-1, 2} : Shape{2, -1});
  Expr real = squeeze(take(pairs, pairAxis, 0, 1), pairAxis);
  Expr imaginary = squeeze(take(pairs, pairAxis, 1, 1), pairAxis);

  auto getAngles = [&](int64_t index) {
    Expr table = node.input(index);
    if (node.hasInput(3))
      table =
          lookUp(table, checkIndices(node.input(3), table.getDim(0), false), 0);
    expectRank(table, 3, "the cache for the positions");
    return broadcastTo(unsqueeze(table, isFlat ? 2 : 1), real.getShape());
  };
  Expr cosine = getAngles(1), sine = getAngles(2);
  Expr rotated = concat({unsqueeze(cosine * real - sine * imaginary, pairAxis),
                         unsqueeze(sine * real + cosine * imaginary, pairAxis)},
                        pairAxis);
  rotated = mergeAxes(rotated, 3, 2);
  if (width != x.getDim(-1))
    rotated = concat({rotated, parts[1]}, -1);
  return view(rotated, input.getShape());
}
