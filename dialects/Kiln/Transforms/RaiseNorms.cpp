//===- RaiseNorms.cpp - Recognising spelled-out layer and batch norms -----===//
//
// PyTorch divides `x - mean` by the deviation, and then scales and shifts.
// TensorFlow first makes one factor of the scale and the deviation, and then
// writes `(x - mean) * factor + bias` or `x * factor + (bias - mean * factor)`.
//
//===----------------------------------------------------------------------===//

#include "Kiln/Transforms/RaiseNorms.h"

#include "Kiln/Transforms/Matching.h"

using namespace kiln;
using namespace kiln::matching;

/// The tensor that `value` is the mean of.
static Value matchMean(Value value, ArrayRef<int64_t> axes) {
  auto getCount = [&](Value x) { return product(takeAxes(getShape(x), axes)); };
  auto [scaled, factor] = matchScale(value);
  if (Value x = matchReduce(scaled, Combiner::Add, axes)) {
    std::optional<int64_t> count = getCount(x).asConstant();
    return count && isAbout(factor * double(*count), 1, x) ? x : Value();
  }
  for (auto [sum, divisor] : operandsOf<DivOp>(value)) {
    Value x = matchReduce(sum, Combiner::Add, axes);
    Value scalar = inputOf<BroadcastOp>(divisor);
    auto size = match<SizeOp>(inputOf<ConvertOp>(scalar ? scalar : divisor));
    if (x && size && size.getValue() == getCount(x))
      return x;
  }
  return {};
}

/// `value` as `sqrt(variance + epsilon)`.
static std::pair<Value, double> matchDeviation(Value value) {
  for (auto [variance, addend] : operandsOf<AddOp>(inputOf<SqrtOp>(value)))
    if (std::optional<double> epsilon = getSplatNumber(addend))
      return {variance, *epsilon};
  return {};
}

namespace {
/// `(x - mean) / deviation * scale + bias`. The mean and deviation lack `axes`.
struct Norm {
  Value x, mean, deviation;
  ArrayRef<int64_t> axes;
  /// Either may be null. Each has the rank of x, or of the mean.
  Value scale, bias;
};
} // namespace

static Value skipBroadcast(Value value, ArrayRef<int64_t> axes) {
  Value input = matchBroadcast(value, axes);
  return input ? input : value;
}

/// The deviation, axes and scale of `scale * (1 / deviation)`, in which the
/// broadcast may come before or after the product.
static Norm matchFactor(Value factor) {
  auto outer = match<BroadcastOp>(factor);
  Value product = outer ? outer.getInput() : factor;
  SmallVector<ValuePair, 2> readings = operandsOf<MulOp>(product);
  readings.emplace_back(product, Value());
  for (auto [inverse, scale] : readings) {
    auto broadcast = outer ? outer : match<BroadcastOp>(inverse);
    if (!broadcast)
      continue;
    for (auto [one, deviation] :
         operandsOf<DivOp>(outer ? inverse : broadcast.getInput()))
      if (getSplatNumber(one) == 1.0 && matchDeviation(deviation).first)
        return {{}, {}, deviation, broadcast.getAxes(), scale, {}};
  }
  return {};
}

/// The mean and bias of `bias - mean * factor`, where there need be no bias.
static ValuePair matchOffset(Value offset, Value factor,
                             ArrayRef<int64_t> axes) {
  auto matchMultiple = [&](Value product) {
    for (auto [other, same] : operandsOf<MulOp>(skipBroadcast(product, axes)))
      if (skipBroadcast(same, axes) == skipBroadcast(factor, axes))
        return skipBroadcast(other, axes);
    return Value();
  };
  offset = skipBroadcast(offset, axes);
  for (auto [bias, product] : operandsOf<SubOp>(offset))
    return {matchMultiple(product), bias};
  SmallVector<ValuePair, 2> readings = operandsOf<AddOp>(offset);
  readings.emplace_back(offset, Value());
  for (auto [product, bias] : readings)
    if (Value mean = inputOf<NegOp>(matchMultiple(product)))
      return {skipBroadcast(mean, axes), bias};
  return {};
}

/// Each way to read `value` as a norm that has no bias.
static SmallVector<Norm, 2> matchCentred(Value value) {
  SmallVector<Norm, 2> norms;
  auto add = [&](Value centred, Norm norm) {
    for (auto [x, mean] : operandsOf<SubOp>(centred)) {
      norm.x = x;
      norm.mean = matchBroadcast(mean, norm.axes);
      if (norm.mean && norm.deviation)
        norms.push_back(norm);
    }
  };
  auto addQuotient = [&](Value quotient, Value scale) {
    auto [centred, deviation, axes] = matchQuotient(quotient);
    add(centred, {{}, {}, deviation, axes, scale, {}});
  };
  addQuotient(value, {});
  for (auto [first, second] : operandsOf<MulOp>(value)) {
    addQuotient(first, second);
    add(first, matchFactor(second));
  }
  return norms;
}

/// Each way to read `value` as a norm.
static SmallVector<Norm, 2> matchNorms(Value value) {
  SmallVector<Norm, 2> norms = matchCentred(value);
  for (auto [scaled, addend] : operandsOf<AddOp>(value)) {
    for (Norm norm : matchCentred(scaled)) {
      norm.bias = addend;
      norms.push_back(norm);
    }
    for (auto [x, factor] : operandsOf<MulOp>(scaled)) {
      Norm norm = matchFactor(factor);
      if (!norm.deviation)
        continue;
      norm.x = x;
      std::tie(norm.mean, norm.bias) = matchOffset(addend, factor, norm.axes);
      if (norm.mean && norm.mean.getType() == norm.deviation.getType())
        norms.push_back(norm);
    }
  }
  return norms;
}

static Value matchSquare(Value value) {
  auto op = match<MulOp>(value);
  return op && op.getLhs() == op.getRhs() ? op.getLhs() : Value();
}

/// The v of `max(v, 0)`, which may be spelled `select(0 > v, 0, v)`.
static Value matchNonNegative(Value value) {
  for (auto [input, bound] : operandsOf<MaxOp>(value))
    if (getSplatNumber(bound) == 0.0)
      return input;
  auto select = match<SelectOp>(value);
  auto test = select ? match<CompareOp>(select.getCondition()) : CompareOp();
  bool matches = test && test.getPredicate() == Predicate::GT &&
                 getSplatNumber(test.getLhs()) == 0.0 &&
                 getSplatNumber(select.getOnTrue()) == 0.0 &&
                 test.getRhs() == select.getOnFalse();
  return matches ? select.getOnFalse() : Value();
}

/// The d of `mean(d^2)`, or of `max(mean(d^2) - mean(d)^2, 0)`. For deviations
/// from the mean, the second term is only the rounding of that mean.
static Value matchMeanSquare(Value value, ArrayRef<int64_t> axes) {
  for (auto [squares, square] : operandsOf<SubOp>(matchNonNegative(value))) {
    Value deviations = matchSquare(matchMean(squares, axes));
    return matchMean(matchSquare(square), axes) == deviations ? deviations
                                                              : Value();
  }
  return matchSquare(matchMean(value, axes));
}

/// Whether `variance` is that of the norm's x about its mean. TensorFlow stops
/// the gradient at the mean, which changes nothing: it is zero there.
static bool isVariance(Value variance, const Norm &norm) {
  auto skipStop = [](Value value) {
    // No reshape sinks below the stop, so "keep dimensions" may be left.
    auto skipReshape = [](Value x) {
      return match<ReshapeOp>(x) ? inputOf<ReshapeOp>(x) : x;
    };
    Value input = skipReshape(inputOf<StopGradientOp>(skipReshape(value)));
    return input && input.getType() == value.getType() ? input : value;
  };
  auto centred = match<SubOp>(matchMeanSquare(variance, norm.axes));
  return centred && centred.getLhs() == norm.x &&
         skipStop(matchBroadcast(skipStop(centred.getRhs()), norm.axes)) ==
             norm.mean;
}

Value kiln::raiseLayerNorm(OpBuilder &builder, Value result) {
  Location location = result.getLoc();
  for (const Norm &norm : matchNorms(result)) {
    auto [variance, epsilon] = matchDeviation(norm.deviation);
    if (matchMean(norm.mean, norm.axes) != norm.x ||
        !isVariance(variance, norm) ||
        !isSelfContained(result, {norm.x, norm.scale, norm.bias}))
      continue;
    auto widen = [&](Value value) -> Value {
      if (value.getType() == result.getType())
        return value;
      return BroadcastOp::create(builder, location, value, getShape(result),
                                 norm.axes);
    };
    Value raised = LayerNormOp::create(builder, location, norm.x, norm.axes,
                                       llvm::APFloat(epsilon));
    if (norm.scale)
      raised = MulOp::create(builder, location, raised, widen(norm.scale));
    if (norm.bias)
      raised = AddOp::create(builder, location, raised, widen(norm.bias));
    return raised;
  }
  return {};
}

/// Constant statistics have folded out of these forms, and kiln-fold-batch-norm
/// takes them as they then are.
Value kiln::raiseBatchNorm(OpBuilder &builder, Value result) {
  for (const Norm &norm : matchNorms(result)) {
    auto [variance, epsilon] = matchDeviation(norm.deviation);
    Value scale = skipBroadcast(norm.scale, norm.axes);
    Value bias = skipBroadcast(norm.bias, norm.axes);
    if (variance && getRank(variance) == 1 && scale && bias &&
        scale.getType() == variance.getType() &&
        bias.getType() == variance.getType() &&
        isSelfContained(result,
                        {norm.x, norm.scale, norm.bias, norm.mean, variance}))
      return BatchNormOp::create(
          builder, result.getLoc(), norm.x, scale, bias, norm.mean, variance,
          getOtherAxes(norm.axes, getRank(norm.x)).front(),
          llvm::APFloat(epsilon));
  }
  return {};
}
