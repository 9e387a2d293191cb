//===- MicrosoftDecoderOps.cpp - Grouped attention and rotary embeddings --===//

#include "MicrosoftLayers.h"
#include "MicrosoftOps.h"
#include "kiln/Builder/DataSizes.h"
#include "kiln/Builder/Transformers.h"

using namespace kiln;
using namespace kiln::onnx;
using namespace kiln::onnx::microsoft;

//===----------------------------------------------------------------------===//
// Rotary embeddings
//===----------------------------------------------------------------------===//

namespace {
/// The cosines and sines for some positions, [batch or 1, sequence, pair].
struct Angles {
  Expr cosines, sines;
};
} // namespace

/// Looks `positions` up in the tables that are input `index` and the next.
static Angles lookUpAngles(Node &node, int64_t index, Expr positions) {
  // Tables are long, so only the rows that are used are widened.
  auto getTable = [&](int64_t i) {
    Expr table = node.getBinding(i).tensor;
    if (!table)
      fail("input ", i, " must be a tensor");
    return table;
  };
  Expr cosines = getTable(index);
  expectRank(cosines, 2, "cos_cache");
  Expr sines = conform(getTable(index + 1), cosines.getShape(), "sin_cache");
  expectRank(positions, 2, "position_ids");
  positions = checkIndices(positions, cosines.getDim(0), false);
  DType type = node.input(0).getDType();
  return {convert(lookUp(cosines, positions, 0), type),
          convert(lookUp(sines, positions, 0), type)};
}

Binding microsoft::importRotaryEmbedding(Node &node) {
  refuseFlag(node, "is_packed_batching");
  if (node.getFloat("scale", 1) != 1)
    fail("the attribute 'scale' must be 1");
  Expr input = node.input(0), table = node.input(2);
  expectRank(table, 2, "cos_cache");
  Dim width = 2 * table.getDim(1);
  if (int64_t stated = node.getInt("rotary_embedding_dim", 0))
    node.getBuilder().requireEqual(width, stated,
                                   Message("rotary_embedding_dim is ", stated,
                                           ", but cos_cache has shape ",
                                           table.getShape()));

  Expr x = input;
  if (input.getRank() == 3 && node.getFlag("rotary_embedding_dim"))
    x = splitHeads(input, node.getInt("num_heads"));
  else if (input.getRank() == 3)
    x = moveAxis(splitAxis(input, 2, {-1, width}), 2, 1);
  expectRank(x, 4, "the input");

  // One number is the position of the first token.
  Expr positions = node.input(1);
  if (positions.getRank() < 2)
    positions = convert(toScalar(positions, "position_ids"), DType::I64) +
                iota(node.getBuilder(), x.getDim(2), 0, 1);
  if (positions.getRank() == 1)
    positions = unsqueeze(positions, 0);
  auto [cosines, sines] = lookUpAngles(node, 2, positions);
  x = rotatePairs(x, cosines, sines, node.getFlag("interleaved"));
  return input.getRank() == 3 ? mergeHeads(x) : x;
}

//===----------------------------------------------------------------------===//
// GroupQueryAttention
//===----------------------------------------------------------------------===//

namespace {
/// Each sample's new tokens follow its cached ones, so they are at other rows
/// of the cache from one sample to the next.
class GroupQueryAttention {
public:
  explicit GroupQueryAttention(Node &node)
      : node(node), builder(node.getBuilder()) {}

  Expr build();

private:
  enum Input : uint8_t {
    Query,
    Key,
    Value,
    PastKey,
    PastValue,
    LastPositions,
    TotalLength,
    Cosines,
    Sines,
    PositionIds,
    ScoreBias,
    HeadSink,
    KeyScale,
    ValueScale,
    QueryNorm,
    KeyNorm,
    NewLengths
  };

  void refuseUnsupported();
  void readOperands();
  void readLengths();
  Expr normalize(Expr x, Input weights, StringRef epsilon);
  void rotate();
  Expr updateCache(Input past, Expr x);
  Expr getBias();
  void addSink(Expr &bias);

  Node &node;
  Builder &builder;
  Expr query, key, value;
  /// The samples, their new tokens with any padding, and the most tokens that
  /// one has in all.
  Dim batch, count, total;
  /// For each sample, how many tokens it had before, and has now.
  Expr cached, lengths;
};
} // namespace

void GroupQueryAttention::refuseUnsupported() {
  refuseFlag(node, "qk_output");
  refuseFlag(node, "sliding_window_cache");
  if (node.getString("k_quant_type", "NONE") != "NONE" ||
      node.getString("v_quant_type", "NONE") != "NONE" ||
      node.hasInput(KeyScale) || node.hasInput(ValueScale))
    fail("a quantized cache is not supported; export the model with a cache of "
         "floats");
  if (node.hasInput(PastKey) != node.hasInput(PastValue))
    fail("past_key and past_value must be given together");
}

void GroupQueryAttention::readOperands() {
  int64_t heads = node.getInt("num_heads");
  int64_t keyHeads = node.getInt("kv_num_heads");
  if (heads < 1 || keyHeads < 1 || heads > INT32_MAX || heads % keyHeads != 0)
    fail("num_heads, ", heads,
         ", must be a positive multiple of kv_num_heads, ", keyHeads);
  if (node.hasInput(Key)) {
    query = splitHeads(node.input(Query), heads);
    key = splitHeads(node.input(Key), keyHeads);
    value = splitHeads(node.input(Value), keyHeads);
  } else {
    SmallVector<Expr> parts =
        split(splitHeads(node.input(Query), heads + 2 * keyHeads), 1,
              {heads, keyHeads, keyHeads});
    query = parts[0];
    key = parts[1];
    value = parts[2];
  }
  batch = query.getDim(0);
  count = query.getDim(2);
  Shape shape = {batch, keyHeads, count, query.getDim(3)};
  key = conform(key, shape, "the keys, split into heads,");
  value = conform(value, shape, "the values, split into heads,");
}

void GroupQueryAttention::readLengths() {
  auto getPerSample = [&](Input input, StringRef name) {
    return convert(conform(flatten(node.input(input)), batch, name),
                   DType::I64);
  };
  total = toSize(node.getScalar(TotalLength), "total_sequence_length");
  builder.requireAtMost(count, total,
                        Message("total_sequence_length is ", total,
                                ", but there are ", count, " new tokens"));
  lengths = getPerSample(LastPositions, "seqlens_k") + 1;
  Expr added = node.hasInput(NewLengths)
                   ? getPerSample(NewLengths, "query_seqlens")
                   : apply<MinOp>(lengths, count);
  cached = lengths - added;

  Dim room = 0;
  if (node.hasInput(PastKey)) {
    expectRank(node.input(PastKey), 4, "past_key");
    room = node.input(PastKey).getDim(2);
  }
  Expr isValid = (added >= 0) & (added <= count) & (cached >= 0) &
                 (cached <= room) & (lengths <= total);
  builder.check(reduceAll(Combiner::Min, isValid),
                Message("seqlens_k does not agree with a cache of ", room,
                        " tokens, ", count,
                        " new ones and a total_sequence_length of ", total));
}

Expr GroupQueryAttention::normalize(Expr x, Input weights, StringRef epsilon) {
  if (!node.hasInput(weights))
    return x;
  auto shared = float(node.getFloat("qk_norm_epsilon", 1e-6f));
  return normalizeByRMS(x, node.getFloat(epsilon, shared)) *
         conform(node.input(weights), x.getDim(3), "the weights of the norm");
}

void GroupQueryAttention::rotate() {
  Expr rows = unsqueeze(cached, 1) + iota(builder, count);
  // Padding may lie beyond the tables, and any angle will do for it.
  Expr positions = where(rows < unsqueeze(lengths, 1), rows, 0);
  if (node.hasInput(PositionIds))
    positions = node.input(PositionIds);
  auto [cosines, sines] = lookUpAngles(node, Cosines, positions);
  bool isInterleaved = node.getFlag("rotary_interleaved");
  query = rotatePairs(query, cosines, sines, isInterleaved);
  key = rotatePairs(key, cosines, sines, isInterleaved);
}

/// The new cache, which is longer than `past` only if it has to be. Gathers
/// make it in one pass, where a scatter would follow a copy.
Expr GroupQueryAttention::updateCache(Input past, Expr x) {
  Dim room = node.hasInput(past) ? node.input(PastKey).getDim(2) : Dim(0);
  Expr row = iota(builder, builder.getFacts().simplify(maximum(total, room)));
  Expr newRow = row - unsqueeze(cached, 1);
  // Unused rows become zero. They may have held NaN, which no mask would hide.
  Expr cache = where(unsqueeze(newRow < count, {1, 3}),
                     lookUp(x, newRow, 2, /*batchRank=*/1), 0);
  if (!node.hasInput(past))
    return cache;
  Shape shape(x.getShape());
  shape[2] = room;
  Expr old = lookUp(conform(node.input(past), shape, "the cache"), row, 2);
  return where(unsqueeze(newRow < 0, {1, 3}), old, cache);
}

Expr GroupQueryAttention::getBias() {
  int64_t window = node.getInt("local_window_size", -1);
  bool isCausal = node.getFlag("causal", true);
  if (window == 0 || window < -1 || (window > 0 && !isCausal))
    fail("local_window_size must be -1, or for causal attention positive, but "
         "is ",
         window);
  // A causal query sees itself at least, so that padding gives no NaN.
  KeyWindow visible = {
      .offset = cached, .before = window > 0 ? window - 1 : -1, .after = 0};
  if (!isCausal)
    visible = {.lengths = apply<MaxOp>(lengths, 1)};
  Expr bias = getOptionalInput(node, ScoreBias);
  if (bias)
    expectRank(bias, 4, "attention_bias");
  return hideKeys(bias, getVisibleKeys(builder, count, total, visible),
                  query.getDType());
}

/// A smooth softmax has one more term in its sum. That is one more key, whose
/// score is all bias and whose value is zero.
void GroupQueryAttention::addSink(Expr &bias) {
  Tensor zero = Tensor::scalar(query.getDType(), 0);
  key = padAxis(key, 2, 0, 1, zero);
  value = padAxis(value, 2, 0, 1, zero);
  bias = padAxis(bias, -1, 0, 1, zero);
  if (!node.hasInput(HeadSink))
    return;
  Expr sinks = conform(node.input(HeadSink), query.getDim(1), "head_sink");
  bias = where(iota(builder, total + 1) < total, bias, alongAxis(sinks, 1, 4));
}

Expr GroupQueryAttention::build() {
  refuseUnsupported();
  readOperands();
  readLengths();
  query = normalize(query, QueryNorm, "q_norm_epsilon");
  key = normalize(key, KeyNorm, "k_norm_epsilon");
  if (node.getFlag("do_rotary"))
    rotate();

  key = updateCache(PastKey, key);
  value = updateCache(PastValue, value);
  node.setOutput(1, node.narrow(key));
  node.setOutput(2, node.narrow(value));
  key = take(key, 2, 0, total);
  value = take(value, 2, 0, total);

  Expr bias = getBias();
  // Exporters write -1 for off.
  if (node.getInt("smooth_softmax", 0) == 1 || node.hasInput(HeadSink))
    addSink(bias);
  return mergeHeads(attend(query, key, value,
                           {.scale = getScoreScale(node),
                            .softcap = node.getFloat("softcap", 0),
                            .bias = bias}));
}

Binding microsoft::importGroupQueryAttention(Node &node) {
  return GroupQueryAttention(node).build();
}
