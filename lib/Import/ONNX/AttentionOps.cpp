//===- AttentionOps.cpp - Attention and rotary embeddings -----------------===//

#include "OpTable.h"
#include "kiln/Builder/Transformers.h"

using namespace kiln;
using namespace kiln::onnx;

/// An input as [batch, head, sequence, feature].
static Expr getHeads(Node &node, int64_t index, StringRef attribute) {
  Expr x = node.input(index);
  if (x.getRank() == 3) {
    int64_t heads = node.getInt(attribute);
    if (heads < 1)
      fail(attribute, " must be positive, but is ", heads);
    return splitHeads(x, heads);
  }
  expectRank(x, 4, "input " + Twine(index));
  if (int64_t heads = node.getInt(attribute, 0); heads && x.getDim(1) != heads)
    fail(attribute, " does not agree with the shape ", x.getShape());
  return x;
}

static KeyWindow getKeyWindow(Node &node, Dim queries) {
  KeyWindow window;
  window.before = node.getInt("left_window_size", -1);
  window.after =
      node.getFlag("is_causal") ? 0 : node.getInt("right_window_size", -1);
  if (node.hasInput(4))
    window.offset = node.getBuilder().size(node.input(4).getDim(2));
  if (node.hasInput(6)) {
    if (node.hasInput(4))
      fail("nonpad_kv_seqlen cannot be combined with past_key");
    window.lengths = node.input(6);
    window.offset = window.lengths - queries;
  }
  return window;
}

/// What the input `attn_mask` adds to the scores, or null.
static Expr getMaskBias(Node &node, DType type, Dim keys) {
  if (!node.hasInput(3))
    return {};
  Expr mask = node.input(3);
  Expr bias = mask.getDType() == DType::Bool ? hideKeys({}, mask, type)
                                             : convert(mask, type);
  if (node.getOpset() < 24 || mask.getRank() == 0)
    return bias;
  // From opset 24 on, a short mask hides the remaining keys.
  Dim missing = keys - mask.getDim(-1);
  requireSize(node.getBuilder(), missing, "the keys less the mask's length");
  return padAxis(bias, -1, 0, missing, Tensor::scalar(type, -HUGE_VAL));
}

Binding onnx::importAttention(Node &node) {
  Expr query = getHeads(node, 0, "q_num_heads");
  Expr key = getHeads(node, 1, "kv_num_heads");
  Expr value = getHeads(node, 2, "kv_num_heads");
  if (node.hasInput(4) || node.hasInput(5)) {
    key = appendToCache(node.input(4), key);
    value = appendToCache(node.input(5), value);
  }
  node.setOutput(1, node.narrow(key));
  node.setOutput(2, convert(value, node.getBinding(2).tensor.getDType()));

  DType type = query.getDType();
  Dim queries = query.getDim(2), keys = key.getDim(2);
  KeyWindow window = getKeyWindow(node, queries);
  AttentionOptions options;
  if (node.has("scale"))
    options.scale = node.getFloat("scale", 1);
  options.softcap = node.getFloat("softcap", 0);
  options.bias =
      hideKeys(getMaskBias(node, type, keys),
               getVisibleKeys(node.getBuilder(), queries, keys, window), type);
  // Causality alone leaves every query the first key.
  options.zeroesBlindQueries =
      node.hasInput(3) || window.lengths || window.before >= 0;
  options.softmaxType =
      toDType(node.getInt("softmax_precision", 1), "the softmax");

  int64_t mode = node.getInt("qk_matmul_output_mode", 0);
  if (mode < 0 || mode > 3)
    fail("qk_matmul_output_mode must be 0 to 3, but is ", mode);
  Expr result;
  if (node.wants(3)) {
    AttentionStages stages = attendInStages(query, key, value, options);
    std::array shown = {stages.scores, stages.capped, stages.biased,
                        stages.weights};
    node.setOutput(3, node.narrow(shown[mode]));
    result = stages.result;
  } else {
    result = attend(query, key, value, options);
  }
  return node.input(0).getRank() == 3 ? mergeHeads(result) : result;
}

Binding onnx::importRotaryEmbedding(Node &node) {
  Expr input = node.input(0);
  Expr x = input.getRank() == 3 ? getHeads(node, 0, "num_heads") : input;
  expectRank(x, 4, "the input");
  Dim width = node.getInt("rotary_embedding_dim", 0);
  width = width == 0 ? x.getDim(-1) : width;
  auto getAngles = [&](int64_t index) {
    Expr table = node.input(index);
    if (node.hasInput(3))
      table =
          lookUp(table, checkIndices(node.input(3), table.getDim(0), false), 0);
    node.getBuilder().requireEqual(
        2 * table.getDim(-1), width,
        Message("input ", index, " has ", table.getDim(-1),
                " angles for each position, but ", width, " features turn"));
    return table;
  };
  Expr cosines = getAngles(1), sines = getAngles(2);
  x = rotatePairs(x, cosines, sines, node.getFlag("interleaved"));
  return input.getRank() == 3 ? view(mergeHeads(x), input.getShape()) : x;
}
