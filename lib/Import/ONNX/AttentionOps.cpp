//===- AttentionOps.cpp - Attention and rotary embeddings -----------------===//

#include "OpTable.h"
#include "kiln/Builder/ControlFlow.h"
#include "kiln/Builder/SizeLimits.h"
#include "kiln/Builder/Transformers.h"
#include "kiln/Builder/Windows.h"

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
  // ONNX has swapped modes 1 and 2 in opsets that were already out. Without a
  // softcap, the new mode 1 is just mode 0, so such a node means the old one.
  if (mode == 1 && options.softcap <= 0 && node.getOpset() <= 24)
    mode = 2;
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

//===----------------------------------------------------------------------===//
// Linear attention
//===----------------------------------------------------------------------===//

Binding onnx::importCausalConvWithState(Node &node) {
  constexpr int64_t kMaxSummedTaps = 16;
  Expr x = node.input(0), weights = node.input(1);
  expectRank(x, 3, "the input");
  Dim channels = x.getDim(1), length = x.getDim(2), taps = weights.getDim(-1);
  weights = conform(weights, {channels, 1, taps}, "the weights");
  int64_t dilation = node.getInt("dilation", 1);
  if (dilation < 1 || dilation > INT32_MAX)
    fail("dilation must be from 1 to ", INT32_MAX, ", but is ", dilation);
  node.getBuilder().requireAtMost(1, taps, Message("the filter has no taps"));
  Shape stateShape = {x.getDim(0), channels,
                      checkedProduct({taps - 1, dilation})};
  Expr past = node.hasInput(3)
                  ? conform(node.input(3), stateShape, "past_state")
                  : node.getBuilder().splat(stateShape, x.getDType(), 0);
  Expr all = concat({past, x}, 2), result;
  node.setOutput(1, node.narrow(take(all, 2, length, stateShape[2])));

  // A short filter is one elementwise kernel, in the layout that it comes in.
  if (taps.isConstant() && taps.getConstantTerm() <= kMaxSummedTaps) {
    for (int64_t tap : llvm::seq(taps.getConstantTerm())) {
      Expr term = take(all, 2, tap * dilation, length) *
                  squeeze(take(weights, 2, tap, 1), 2);
      result = result ? result + term : term;
    }
  } else {
    WindowOptions options;
    options.dilations = {dilation};
    Expr filter = view(weights, {channels, taps, 1, 1});
    result = moveAxis(conv(moveAxis(all, 1, 2), filter, options), 2, 1);
  }
  if (node.hasInput(2))
    result =
        result + unsqueeze(conform(node.input(2), channels, "the bias"), 1);
  bool isGated = node.getChoice<bool>(
      "activation", {{"none", false}, {"silu", true}, {"swish", true}});
  return isGated ? result * apply<SigmoidOp>(result) : result;
}

Binding onnx::importLinearAttention(Node &node) {
  Builder &builder = node.getBuilder();
  auto [decays, corrects] = node.getChoice<std::pair<bool, bool>>(
      "update_rule", {{"gated_delta", {true, true}},
                      {"linear", {false, false}},
                      {"gated", {true, false}},
                      {"delta", {false, true}}});
  if (node.hasInput(4) != decays || node.hasInput(5) != corrects)
    fail("the inputs decay and beta must be given if and only if update_rule "
         "uses them");
  int64_t queryHeads = node.getInt("q_num_heads");
  int64_t keyHeads = node.getInt("kv_num_heads");
  int64_t valueHeads = node.getInt("v_num_heads", 0);
  if (keyHeads < 1 || queryHeads < 1 || queryHeads % keyHeads != 0 ||
      valueHeads < 0 || valueHeads % keyHeads != 0 ||
      (valueHeads > 0 && queryHeads != keyHeads))
    fail("cannot group ", queryHeads, " heads of queries, ", keyHeads,
         " of keys and ", valueHeads, " of values");
  int64_t heads = valueHeads > 0 ? valueHeads : keyHeads;

  // Each operand becomes [token, batch, head, feature].
  Dim batch = node.input(0).getDim(0), length = node.input(0).getDim(1);
  auto arrange = [&](int64_t index, int64_t count) {
    Expr x = convert(node.input(index), DType::F32);
    x = conform(x, {batch, length, x.getDim(-1)}, "input " + Twine(index));
    return moveAxis(splitAxis(x, 2, {count, -1}), 1, 0);
  };
  Expr query = repeat(arrange(0, queryHeads), 2, heads / keyHeads);
  Exprs inputs = {splitAxis(query, 2, {heads, -1}),
                  repeat(arrange(1, keyHeads), 2, heads / keyHeads),
                  arrange(2, heads)};
  if (decays)
    inputs.push_back(apply<ExpOp>(arrange(4, heads)));
  if (corrects)
    inputs.push_back(arrange(5, node.input(5).getDim(-1) == 1 ? 1 : heads));

  Shape shape = {batch, heads, inputs[1].getDim(3), inputs[2].getDim(3)};
  Expr start = builder.splat(shape, DType::F32, 0);
  if (node.hasInput(3))
    start = conform(convert(node.input(3), DType::F32), shape, "past_state");
  auto step = [&](ArrayRef<Expr> carried, ArrayRef<Expr> token) {
    Expr state = carried[0], update = unsqueeze(token[2], 2);
    if (decays)
      state = state * unsqueeze(token[3], 3);
    if (corrects)
      update = (update - matmul(unsqueeze(token[1], 2), state)) *
               unsqueeze(token.back(), 3);
    state =
        conform(state + unsqueeze(token[1], 3) * update, shape, "the state");
    Trip trip = {{state}, {matmul(token[0], state)}};
    if (node.wants(2))
      trip.rows.push_back(state);
    return trip;
  };
  Exprs results = scan(builder, length, start, inputs, step);

  DType stateType = node.getBinding(node.hasInput(3) ? 3 : 0).tensor.getDType();
  node.setOutput(1, convert(results[0], stateType));
  if (node.wants(2))
    node.setOutput(2, convert(moveAxis(results[2], 0, 1), stateType));
  Expr result = mergeAxes(moveAxis(results[1], 0, 1), 2, 3);
  if (double scale = node.getFloat("scale", 0); scale != 0)
    return result * scale;
  return result / apply<SqrtOp>(convert(builder.size(shape[2]), DType::F32));
}
