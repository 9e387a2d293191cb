//===- RaiseAttention.cpp - Recognising spelled-out attention -------------===//

#include "Kiln/Transforms/RaiseAttention.h"

#include "Kiln/IR/Constants.h"
#include "Kiln/Transforms/Matching.h"
#include "Kiln/Transforms/Passes.h"

#include <cmath>

namespace kiln {
#define GEN_PASS_DEF_RAISEMASKEDATTENTIONPASS
#include "Kiln/Transforms/Passes.h.inc"
} // namespace kiln

using namespace kiln;
using namespace kiln::matching;

namespace {
/// `dot(query, keys) * scale`.
struct Scores {
  DotOp product;
  double scale = 1;
};
} // namespace

/// A dot of one matrix by another, for each of a batch.
static DotOp matchProduct(Value value) {
  auto dot = match<DotOp>(value);
  return dot && dot.getBatchRank() == getRank(value) - 2 ? dot : DotOp();
}

/// With narrow floats, a model may take the softmax in f32, as attention does.
static Value skipConversion(Value value) {
  Value input = inputOf<ConvertOp>(value);
  auto widens = [](Value from, Value to) {
    return isNarrowFloat(getDType(from)) && getDType(to) == DType::F32;
  };
  return input && (widens(input, value) || widens(value, input)) ? input
                                                                 : value;
}

static Scores matchScores(Value value) {
  auto [scaled, scale] = matchScale(value);
  Value product = scaled ? scaled : value;
  if (!isNarrowFloat(getDType(product)))
    product = skipConversion(product);
  return {matchProduct(product), scaled ? scale : 1.0};
}

/// The input of a softmax along rows.
static Value matchLogits(Value weights) {
  auto op = match<SoftmaxOp>(weights);
  return op && op.getAxes() == ArrayRef<int64_t>{getRank(weights) - 1}
             ? op.getInput()
             : Value();
}

/// Whether one attention can stand for all from `scores` and `other` to `mix`.
static bool isWhole(Scores scores, Value other, DotOp mix) {
  DotOp product = scores.product;
  return product && getDType(product) == getDType(mix) &&
         isSelfContained(
             mix, {product.getLhs(), product.getRhs(), mix.getRhs(), other});
}

static Value createAttention(OpBuilder &builder, Value query, Scores scores,
                             Value bias, bool zeroNan, DotOp mix) {
  int64_t rank = getRank(query);
  Axes order = getOtherAxes({}, rank);
  std::swap(order[rank - 2], order[rank - 1]);
  Value key = builder.createOrFold<TransposeOp>(scores.product.getLoc(),
                                                scores.product.getRhs(), order);
  return AttentionOp::create(builder, mix.getLoc(), mix.getType(), query, key,
                             mix.getRhs(), bias, llvm::APFloat(scores.scale),
                             zeroNan);
}

//===----------------------------------------------------------------------===//
// A mask that is added
//===----------------------------------------------------------------------===//

/// The w of `select(w != w, 0, w)`.
static Value matchNanGuard(Value value) {
  auto select = match<SelectOp>(value);
  auto test = select ? match<CompareOp>(select.getCondition()) : CompareOp();
  if (!test || test.getPredicate() != Predicate::NE ||
      getSplatNumber(select.getOnTrue()) != 0.0)
    return {};
  Value weights = select.getOnFalse();
  return test.getLhs() == weights && test.getRhs() == weights ? weights
                                                              : Value();
}

Value kiln::raiseAttention(OpBuilder &builder, Value result) {
  DotOp mix = matchProduct(result);
  if (!mix)
    return {};
  Value weights = skipConversion(mix.getLhs());
  Value guarded = matchNanGuard(weights);
  Value logits = matchLogits(guarded ? guarded : weights);
  if (!logits)
    return {};
  SmallVector<ValuePair, 2> sums = operandsOf<AddOp>(logits);
  sums.emplace_back(logits, Value());
  for (auto [addend, bias] : sums)
    if (Scores scores = matchScores(addend);
        isWhole(scores, bias, mix) &&
        (!bias || getDType(bias) == getDType(result)))
      return createAttention(builder, scores.product.getLhs(), scores, bias,
                             bool(guarded), mix);
  return {};
}

//===----------------------------------------------------------------------===//
// A mask that selects
//===----------------------------------------------------------------------===//

namespace {
/// `kept` where `condition` is `keepsIf`, and elsewhere `fill`.
struct Mask {
  Value kept, condition;
  bool keepsIf = true;
  double fill = 0;
};
} // namespace

static Mask matchMask(Value value) {
  auto op = match<SelectOp>(value);
  if (!op)
    return {};
  if (std::optional<double> fill = getSplatNumber(op.getOnFalse()))
    return {op.getOnTrue(), op.getCondition(), true, *fill};
  if (std::optional<double> fill = getSplatNumber(op.getOnTrue()))
    return {op.getOnFalse(), op.getCondition(), false, *fill};
  return {};
}

/// Whether a score of `fill` is meant to give no weight. Minus infinity differs
/// in making NaN of a row that is all masked.
static bool isHugelyNegative(double fill, DType type) {
  return std::isfinite(fill) && fill <= (type == DType::F16 ? -3e4 : -1e8);
}

/// Masked scores get a bias of minus infinity. But a row that is all masked has
/// equal scores, which a query of zeros and no bias give too.
static Value raiseMaskedAttention(OpBuilder &builder, Value result) {
  DotOp mix = matchProduct(result);
  if (!mix)
    return {};
  Mask after = matchMask(mix.getLhs());
  Value logits =
      matchLogits(skipConversion(after.kept ? after.kept : mix.getLhs()));
  Mask mask = matchMask(logits);
  if (!mask.kept || !isHugelyNegative(mask.fill, getDType(logits)) ||
      (after.kept && (after.condition != mask.condition ||
                      after.keepsIf != mask.keepsIf || after.fill != 0)))
    return {};
  Scores scores = matchScores(mask.kept);
  if (!isWhole(scores, mask.condition, mix))
    return {};

  Location location = result.getLoc();
  int64_t last = getRank(result) - 1;
  // The mask is mostly the same for each head, so reduce it before it repeats.
  Axes repeated = getRepeatedAxes(mask.condition);
  auto broadcast = match<BroadcastOp>(mask.condition);
  if (!broadcast || llvm::is_contained(repeated, last))
    repeated.clear();
  Value isKept = repeated.empty() ? mask.condition : broadcast.getInput();
  if (!mask.keepsIf)
    isKept = NotOp::create(builder, location, isKept);
  Axes columns = {getRank(isKept) - 1};
  Value hasKey =
      ReduceOp::create(builder, location, Combiner::Max, isKept, columns);

  auto fillWith = [&](Value like, double number) {
    return createSplat(builder, location,
                       getTensorType(result).withShape(getShape(like)), number);
  };
  auto keepRowsWithKeys = [&](Value x, ArrayRef<int64_t> axes) -> Value {
    Value condition =
        BroadcastOp::create(builder, location, hasKey, getShape(x), axes);
    return SelectOp::create(builder, location, condition, x, fillWith(x, 0));
  };
  Value bias =
      SelectOp::create(builder, location, isKept, fillWith(isKept, 0),
                       keepRowsWithKeys(fillWith(isKept, -INFINITY), columns));
  bias = builder.createOrFold<BroadcastOp>(location, bias, getShape(logits),
                                           repeated);
  repeated.push_back(last);
  Value query = scores.product.getLhs();
  if (!after.kept)
    query = keepRowsWithKeys(query, repeated);
  Value raised = createAttention(builder, query, scores, bias, false, mix);
  return after.kept ? keepRowsWithKeys(raised, repeated) : raised;
}

namespace {
struct RaiseMaskedAttentionPass
    : impl::RaiseMaskedAttentionPassBase<RaiseMaskedAttentionPass> {
  void runOnOperation() override {
    rewriteEachOp(getOperation(), [](OpBuilder &builder, Operation *op) {
      return raiseMaskedAttention(builder, op->getResult(0));
    });
  }
};
} // namespace
