//===- MicrosoftAttentionOps.cpp - Attention with a padding mask ----------===//

#include "MicrosoftLayers.h"
#include "MicrosoftOps.h"
#include "kiln/Builder/Transformers.h"

using namespace kiln;
using namespace kiln::onnx;
using namespace kiln::onnx::microsoft;

Expr microsoft::getOptionalInput(Node &node, int64_t index) {
  return node.hasInput(index) ? node.input(index) : Expr();
}

void microsoft::refuseFlag(Node &node, StringRef name) {
  if (node.getFlag(name))
    fail("the attribute '", name, "' is ", node.getInt(name),
         ", but kiln supports only 0");
}

std::optional<double> microsoft::getScoreScale(Node &node) {
  double scale = node.getFloat("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

//===----------------------------------------------------------------------===//
// Masks
//===----------------------------------------------------------------------===//

/// A mask that is a vector starts with where each sample's keys end. With two
/// numbers for each sample, their starts follow. With three and two more, what
/// follows are sums of the lengths.
static Expr readKeyRanges(Expr mask, Dim batch, Dim keys) {
  Builder &builder = mask.getBuilder();
  Dim size = mask.getDim(0);
  Expr key = iota(builder, keys);
  auto read = [&](Dim first) {
    return alongAxis(lookUp(mask, iota(builder, batch) + first, 0), 0, 4);
  };
  if (builder.getFacts().isEqual(size, batch))
    return key < read(0);

  auto isSize = [&](Dim expected) {
    return equal(builder.size(size), expected);
  };
  builder.check(isSize(batch) | isSize(2 * batch) | isSize(3 * batch + 2),
                Message("the mask is a vector of ", size,
                        " numbers, which does not suit a batch of ", batch));
  return (key < read(0)) & (key >= where(isSize(2 * batch), read(batch), 0));
}

/// Which keys each query may see, shaped to broadcast to [batch, head, query,
/// key]. A mask of rank 4 has room for the longest sequence.
static Expr readMask(Expr mask, Dim batch, Dim queries, Dim keys) {
  if (!isInteger(mask.getDType()))
    fail("the mask must be integers, but has type ", mask.getDType());
  switch (mask.getRank()) {
  case 1:
    return readKeyRanges(convert(mask, DType::I64), batch, keys);
  case 2:
    return unsqueeze(broadcastTo(mask, {batch, keys}), {1, 2}) > 0;
  case 3:
    return unsqueeze(conform(mask, {batch, queries, keys}, "the mask"), 1) > 0;
  case 4:
    for (int64_t axis : {2, 3})
      mask.getBuilder().requireAtMost(
          keys, mask.getDim(axis),
          Message("a mask of shape ", mask.getShape(), " is too small for ",
                  keys, " keys"));
    return take(take(mask, 2, keys - queries, queries), 3, 0, keys) > 0;
  default:
    fail("the mask must have rank 1 to 4, but has shape ", mask.getShape());
  }
}

/// Attention over `key` and `value`, whose first `past` rows are from a cache.
static Expr attendWithMask(Node &node, Expr query, Expr key, Expr value,
                           Dim past, Expr mask, Expr bias) {
  Builder &builder = node.getBuilder();
  DType type = query.getDType();
  Dim queries = query.getDim(2), keys = key.getDim(2);
  Expr penalty;
  if (mask)
    penalty = hideKeys({}, readMask(mask, query.getDim(0), queries, keys), type,
                       node.getFloat("mask_filter_value", -10000));
  if (node.getFlag("unidirectional") && queries != 1) {
    // A lone query sees all keys, even where they are of another sequence.
    if (!builder.getFacts().isEqual(past + queries, keys))
      past = past + keys * builder.getFacts().indicateAtMost(queries, 1);
    Expr visible = getVisibleKeys(builder, queries, keys,
                                  {.offset = builder.size(past), .after = 0});
    penalty = hideKeys(penalty, visible, type);
  }
  if (bias) {
    expectRank(bias, 4, "attention_bias");
    penalty = penalty ? penalty + bias : bias;
  }
  return mergeHeads(attend(query, key, value,
                           {.scale = getScoreScale(node), .bias = penalty}));
}

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

Expr microsoft::attendToProjection(Node &node, Expr projection, Expr mask,
                                   Expr past, Expr scoreBias) {
  refuseFlag(node, "do_rotary");
  refuseFlag(node, "past_present_share_buffer");
  expectRank(projection, 3, "the input");
  Shape widths(ArrayRef(node.getInts("qkv_hidden_sizes")));
  if (widths.empty())
    widths.assign(3, floorDiv(projection.getDim(2), 3));
  if (widths.size() != 3)
    fail("qkv_hidden_sizes must have three sizes, but is ", widths);
  SmallVector<Expr> parts = split(projection, 2, widths);
  for (Expr &part : parts)
    part = splitHeads(part, node.getInt("num_heads"));
  Expr query = parts[0], key = parts[1], value = parts[2];

  DType cacheType = projection.getDType();
  Dim cached = 0;
  if (past) {
    expectRank(past, 5, "past");
    cacheType = past.getDType();
    cached = past.getDim(3);
    SmallVector<Expr> both = split(convert(past, key.getDType()), 0, {1, 1});
    key = appendToCache(squeeze(both[0], 0), key);
    value = appendToCache(squeeze(both[1], 0), value);
  }
  if (node.wants(1))
    node.setOutput(1,
                   convert(concat({unsqueeze(key, 0), unsqueeze(value, 0)}, 0),
                           cacheType));
  return attendWithMask(node, query, key, value, cached, mask, scoreBias);
}

Binding microsoft::importAttention(Node &node) {
  Expr x = node.input(0), weights = node.input(1);
  expectRank(weights, 2, "the weights");
  Expr projection = matmul(x, weights);
  if (node.hasInput(2))
    projection =
        projection + conform(node.input(2), weights.getDim(1), "the bias");
  Expr mask = getOptionalInput(node, 3), past = getOptionalInput(node, 4);
  Expr result = attendToProjection(node, projection, mask, past,
                                   getOptionalInput(node, 5));
  if (node.wants(1))
    node.setOutput(1, node.narrow(node.getOutputs()[1].tensor));
  return result;
}

//===----------------------------------------------------------------------===//
// MultiHeadAttention
//===----------------------------------------------------------------------===//

/// Takes apart a [batch, sequence, head, part, feature] tensor.
static SmallVector<Expr> unpack(Expr packed, int64_t count, int64_t heads) {
  expectRank(packed, 5, "an input that packs keys with values");
  Shape shape(packed.getShape());
  shape[2] = heads;
  shape[3] = count;
  SmallVector<Expr> parts =
      split(conform(packed, shape, "the packed input"), 3, Shape(count, 1));
  for (Expr &part : parts)
    part = mergeAxes(part, 2, 3);
  return parts;
}

/// The queries, keys and values, each [batch, head, sequence, feature].
static SmallVector<Expr> getOperands(Node &node) {
  int64_t heads = node.getInt("num_heads");
  if (heads < 1)
    fail("num_heads must be positive, but is ", heads);
  SmallVector<Expr> operands = {node.input(0)};
  if (!node.hasInput(1))
    operands = unpack(node.input(0), 3, heads);
  else if (!node.hasInput(2))
    operands.append(unpack(node.input(1), 2, heads));
  else
    operands.append({node.input(1), node.input(2)});

  // Keys and values that have heads already are from a cache, bias and all.
  bool isCached = operands[1].getRank() == 4;
  if (node.hasInput(3)) {
    Shape widths = llvm::map_to_vector(operands, [](Expr x) {
      return x.getRank() == 4 ? x.getDim(1) * x.getDim(3) : x.getDim(-1);
    });
    Expr bias =
        conform(node.input(3), widths[0] + widths[1] + widths[2], "the bias");
    SmallVector<Expr> biases = split(bias, 0, widths);
    for (int i : llvm::seq(isCached ? 1 : 3))
      operands[i] = operands[i] + biases[i];
  }
  for (int i : llvm::seq(isCached ? 1 : 3))
    operands[i] = splitHeads(operands[i], heads);
  if (isCached)
    node.getBuilder().requireEqual(operands[1].getDim(1), heads,
                                   Message("num_heads is ", heads,
                                           ", but the keys have shape ",
                                           operands[1].getShape()));
  return operands;
}

Binding microsoft::importMultiHeadAttention(Node &node) {
  if (node.hasInput(8) || node.hasInput(9))
    fail("past_sequence_length and cache_indirection, which share a cache "
         "between calls or beams, are not supported; export the model with a "
         "cache that grows");
  SmallVector<Expr> operands = getOperands(node);
  Expr key = operands[1], value = operands[2];
  Dim cached = 0;
  if (node.hasInput(6) || node.hasInput(7)) {
    expectRank(node.input(6), 4, "past_key");
    cached = node.input(6).getDim(2);
    key = appendToCache(node.input(6), key);
    value = appendToCache(node.input(7), value);
  }
  node.setOutput(1, node.narrow(key));
  node.setOutput(2, node.narrow(value));
  Expr mask = getOptionalInput(node, 4);
  return attendWithMask(node, operands[0], key, value, cached, mask,
                        getOptionalInput(node, 5));
}
