//===- Transformers.cpp - Attention and rotary embeddings -----------------===//

#include "kiln/Builder/Transformers.h"

using namespace kiln;
using namespace kiln::build;

Expr build::splitHeads(Expr x, int64_t heads) {
  expectRank(x, 3, "a tensor that is split into heads");
  if (heads < 1)
    fail("the number of heads must be positive, but is ", heads);
  return moveAxis(splitAxis(x, 2, {heads, -1}), 2, 1);
}

Expr build::mergeHeads(Expr x) { return mergeAxes(moveAxis(x, 1, 2), 2, 2); }

Expr build::appendToCache(Expr past, Expr x) {
  return past ? concat({past, x}, 2) : x;
}

//===----------------------------------------------------------------------===//
// Masks
//===----------------------------------------------------------------------===//

Expr build::getVisibleKeys(Builder &builder, Dim queries, Dim keys,
                           const KeyWindow &window) {
  auto perSample = [](Expr x) {
    x = convert(x, DType::I64);
    return x.getRank() == 0 ? x : alongAxis(x, 0, 4);
  };
  Expr key = iota(builder, keys), query = iota(builder, queries, 0, 2);
  if (window.offset)
    query = query + perSample(window.offset);
  Expr visible;
  auto restrict = [&](Expr condition) {
    visible = visible ? visible & condition : condition;
  };
  if (window.lengths)
    restrict(key < perSample(window.lengths));
  if (window.before >= 0)
    restrict(query - key <= window.before);
  if (window.after >= 0)
    restrict(key - query <= window.after);
  return visible;
}

Expr build::hideKeys(Expr bias, Expr visible, DType type, double hidden) {
  if (!visible)
    return bias;
  Expr penalty =
      where(visible, visible.getBuilder().splat({}, type, 0), hidden);
  return bias ? bias + penalty : penalty;
}

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

namespace {
/// The operands of attention, with their sizes made to agree.
class Attention {
public:
  Attention(Expr queries, Expr keys, Expr values,
            const AttentionOptions &options);

  Expr buildWhole() const;
  AttentionStages buildStages() const;

private:
  /// Splits the heads of queries into [head of keys, member of its group].
  Expr group(Expr x) const {
    return splitAxis(x, 1, {key.getDim(1), groupSize});
  }
  Expr multiplyHeads(Expr a, Expr b) const;
  Expr zeroIfBlind(Expr x) const { return isBlind ? where(isBlind, 0, x) : x; }

  const AttentionOptions &options;
  Expr query, key, value;
  Dim groupSize = 1;
  Shape scoreShape;
  double scale = 1;
  /// Null, or the queries that see no key. Their bias is zero here, which keeps
  /// NaN out of the gradients too.
  Expr isBlind;
  Expr bias;
};
} // namespace

Attention::Attention(Expr queries, Expr keys, Expr values,
                     const AttentionOptions &options)
    : options(options), query(queries), bias(options.bias) {
  Builder &builder = query.getBuilder();
  DType type = query.getDType();
  expectRank(query, 4, "the queries");
  expectRank(keys, 4, "the keys");
  expectRank(values, 4, "the values");
  expectSameType(query, keys);
  if (!isFloat(type))
    fail("attention needs floats, but the queries are ", type);
  Dim batch = query.getDim(0), heads = query.getDim(1);
  Dim keyHeads = keys.getDim(1), length = keys.getDim(2);
  auto fit = [&](Expr x, Dim features, StringRef what) {
    if (x.getDim(0) == 1)
      x = tile(x, 0, batch);
    return conform(x, {batch, keyHeads, length, features}, what);
  };
  key = fit(keys, query.getDim(3), "the keys");
  value = fit(convert(values, type), values.getDim(3), "the values");
  if (heads != keyHeads) {
    groupSize = floorDiv(heads, maximum(keyHeads, 1));
    builder.requireEqual(heads, keyHeads * groupSize,
                         Message("the ", heads, " heads of queries are not a ",
                                 "multiple of the ", keyHeads, " of keys"));
  }
  scoreShape = {batch, heads, query.getDim(2), length};

  if (options.scale)
    scale = *options.scale;
  else if (std::optional<int64_t> features = query.getDim(3).asConstant())
    scale = 1 / std::sqrt(double(std::max<int64_t>(*features, 1)));
  else
    query = query / apply<SqrtOp>(convert(builder.size(query.getDim(3)), type));

  if (bias)
    bias = convert(bias, type);
  if (bias && options.zeroesBlindQueries) {
    Expr rows = bias.getRank() == 0 ? flatten(bias) : bias;
    isBlind = equal(reduce(Combiner::Max, rows, -1, true), -HUGE_VAL);
    bias = where(isBlind, 0, bias);
  }
}

Expr Attention::buildWhole() const {
  Expr q = query, k = key, v = value;
  Expr b = bias ? broadcastTo(bias, scoreShape) : Expr();
  if (groupSize != 1) {
    // A lone query's group becomes rows, which read each key once between them.
    // Otherwise the group is one more axis, along which the keys repeat.
    bool isLone = query.getDim(2) == 1;
    auto arrange = [&](Expr x) {
      return isLone ? squeeze(group(x), 3) : group(x);
    };
    auto share = [&](Expr x) {
      Shape shape(x.getShape());
      shape.insert(shape.begin() + 2, groupSize);
      return isLone ? x : broadcastTo(unsqueeze(x, 2), shape);
    };
    q = arrange(q);
    k = share(k);
    v = share(v);
    if (bias) {
      // Splitting the heads before they are broadcast keeps the bias a view.
      b = unsqueeze(bias, axisRange(0, 4 - bias.getRank()));
      b = b.getDim(1) == 1 ? unsqueeze(b, 1) : group(b);
      Shape shape(q.getShape());
      shape.back() = key.getDim(2);
      b = broadcastTo(isLone ? squeeze(b, 3) : b, shape);
    }
  }
  Shape shape(q.getShape());
  shape.back() = value.getDim(3);
  Expr result = q.getBuilder().create<AttentionOp>(
      getTensorType(q.getValue()).withShape(shape), q.getValue(), k.getValue(),
      v.getValue(), b.getValue(), llvm::APFloat(scale), /*zeroNan=*/false);
  shape = scoreShape;
  shape.back() = value.getDim(3);
  return zeroIfBlind(view(result, shape));
}

Expr Attention::multiplyHeads(Expr a, Expr b) const {
  if (groupSize == 1)
    return matmul(a, b);
  return mergeAxes(matmul(group(a), unsqueeze(b, 2)), 1, 2);
}

AttentionStages Attention::buildStages() const {
  DType type = query.getDType();
  Expr scores = multiplyHeads(query, moveAxis(key, -1, -2)) * scale;
  Expr capped = scores;
  if (options.softcap > 0)
    capped = apply<TanhOp>(scores / options.softcap) * options.softcap;
  auto add = [&](Expr addend) {
    return addend ? capped + broadcastTo(convert(addend, type), scoreShape)
                  : capped;
  };
  Expr logits = convert(add(bias), std::max(type, options.softmaxType));
  Expr weights = zeroIfBlind(convert(
      query.getBuilder().create<SoftmaxOp>(logits.getValue(), Axes{3}), type));
  return {scores, capped, add(options.bias), weights,
          multiplyHeads(weights, value)};
}

Expr build::attend(Expr query, Expr key, Expr value,
                   const AttentionOptions &options) {
  Attention attention(query, key, value, options);
  bool needsMore = options.softcap > 0 || (options.softmaxType == DType::F64 &&
                                           query.getDType() != DType::F64);
  return needsMore ? attention.buildStages().result : attention.buildWhole();
}

AttentionStages build::attendInStages(Expr query, Expr key, Expr value,
                                      const AttentionOptions &options) {
  return Attention(query, key, value, options).buildStages();
}

//===----------------------------------------------------------------------===//
// Rotary embeddings
//===----------------------------------------------------------------------===//

Expr build::rotatePairs(Expr x, Expr cosines, Expr sines, bool interleaved) {
  expectRank(x, 4, "the input");
  expectRank(cosines, 3, "the cosines for the positions");
  sines = conform(sines, cosines.getShape(), "the sines for the positions");
  Dim count = cosines.getDim(2), rest = x.getDim(3) - 2 * count;
  SmallVector<Expr> parts = split(x, 3, {2 * count, rest});

  // Each feature is cos * itself -/+ sin * its partner. The partners are a
  // reversed view, so this is one elementwise kernel.
  int64_t pairAxis = interleaved ? 4 : 3;
  Expr pairs =
      splitAxis(parts[0], 3, interleaved ? Shape{count, 2} : Shape{2, count});
  auto spread = [&](Expr table) {
    return broadcastTo(unsqueeze(table, {1, pairAxis}), pairs.getShape());
  };
  Expr signs =
      convert(iota(x.getBuilder(), 2, pairAxis, 5) * 2 - 1, x.getDType());
  Expr turned = pairs * spread(cosines) +
                reverse(pairs, pairAxis) * (spread(sines) * signs);
  turned = mergeAxes(turned, 3, 2);
  return rest == 0 ? turned : concat({turned, parts[1]}, 3);
}
