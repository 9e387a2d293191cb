//===- Transformers.h - Attention and rotary embeddings -------------------===//
//
// Queries, keys and values here are [batch, head, sequence, feature].
//
//===----------------------------------------------------------------------===//

#ifndef KILN_BUILDER_TRANSFORMERS_H
#define KILN_BUILDER_TRANSFORMERS_H

#include "kiln/Builder/Ops.h"

#include <cmath>

namespace kiln::build {

/// From [batch, sequence, head * feature], and back.
Expr splitHeads(Expr x, int64_t heads);
Expr mergeHeads(Expr x);

/// The keys or values of `past`, which may be null, and then those of `x`.
Expr appendToCache(Expr past, Expr x);

/// Which keys a query may see by its position.
struct KeyWindow {
  /// The position of the first query among the keys: an integer scalar, one for
  /// each of the batch, or null for 0.
  Expr offset = {};
  /// How many keys are not padding, in the same form, or null for all.
  Expr lengths = {};
  /// How far before and after its own position a query sees, or -1 for no
  /// limit. Causal attention has `after` 0.
  int64_t before = -1, after = -1;
};

/// A bool tensor that broadcasts to [batch, head, query, key], or null if every
/// query sees every key.
Expr getVisibleKeys(Builder &builder, Dim queries, Dim keys,
                    const KeyWindow &window);

/// `bias`, or 0 if that is null, plus `hidden` wherever `visible` is false.
/// Either tensor may be null, and the result is if both are.
Expr hideKeys(Expr bias, Expr visible, DType type, double hidden = -HUGE_VAL);

struct AttentionOptions {
  /// By default, one over the square root of the number of features.
  std::optional<double> scale = {};
  /// If positive, scores become `softcap * tanh(score / softcap)`.
  double softcap = 0;
  /// Added to the scores after that. It broadcasts to them, or is null.
  Expr bias = {};
  /// Gives zeros, not NaN, for a query whose bias is all minus infinity.
  bool zeroesBlindQueries = false;
  /// The softmax is in this type, or in that of the scores if that is wider.
  DType softmaxType = DType::F32;
};

/// Each is [batch, head, query, key], but for the result.
struct AttentionStages {
  Expr scores, capped, biased, weights, result;
};

/// Scaled dot-product attention. With fewer heads of keys and values than of
/// queries, neighbouring heads of queries share one. This is `kiln.attention`
/// unless the options need more.
Expr attend(Expr query, Expr key, Expr value, const AttentionOptions &options);
/// The same step by step, for a caller that needs the scores.
AttentionStages attendInStages(Expr query, Expr key, Expr value,
                               const AttentionOptions &options);

/// Turns pairs of the leading features of `x` by the angles whose cosines and
/// sines are given, as [batch or 1, sequence, pair]. A pair is two neighbours
/// if `interleaved`, and else one from each half of those features.
Expr rotatePairs(Expr x, Expr cosines, Expr sines, bool interleaved);

} // namespace kiln::build

#endif // KILN_BUILDER_TRANSFORMERS_H
