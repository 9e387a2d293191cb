//===- Elementwise.cpp - Ops on each element ------------------------------===//

#include "Evaluation.h"
#include "Wide.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace kiln;
using namespace kiln::interpreter;

/// Gives `update` each run of wide elements of the first operand, with those of
/// the last, and stores what it leaves in the first. A run stays in the cache,
/// so no wide copy of a whole tensor is made.
template <typename W>
static Tensor
forEachRun(const Evaluation &e,
           function_ref<void(MutableArrayRef<W>, ArrayRef<W>)> update) {
  constexpr int64_t kRunLength = 1024;
  Tensor result(e.type, e.shape);
  std::vector<W> lhs, rhs;
  for (int64_t first = 0; first < result.getNumElements();
       first += kRunLength) {
    int64_t length = std::min(kRunLength, result.getNumElements() - first);
    lhs.resize(length);
    rhs.resize(length);
    load<W>(e.operands.front(), first, lhs);
    if (e.operands.size() > 1)
      load<W>(e.operands.back(), first, rhs);
    update(lhs, rhs);
    store<W>(result, first, lhs);
  }
  return result;
}

template <typename W, typename Function>
static Tensor map(const Evaluation &e, Function function) {
  return forEachRun<W>(e, [&](MutableArrayRef<W> a, ArrayRef<W> b) {
    for (size_t i = 0; i < a.size(); ++i)
      a[i] = function(a[i], b[i]);
  });
}

static double sigmoid(double x) {
  return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
}

static double gelu(double x) {
  return x * std::erfc(-x / std::numbers::sqrt2) / 2;
}

static double approximateGelu(double x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel.
  double scale = std::sqrt(2 / std::numbers::pi);
  return x * sigmoid(2 * scale * (x + 0.044715 * x * x * x));
}

using MathFunction = double (*)(double);

template <typename Op>
static auto gives(MathFunction function) {
  return [=](Op) { return function; };
}

static MathFunction getMathFunction(Operation *op) {
  return llvm::TypeSwitch<Operation *, MathFunction>(op)
      .Case(gives<FloorOp>(::floor))
      .Case(gives<CeilOp>(::ceil))
      .Case(gives<RoundOp>(::nearbyint))
      .Case(gives<SqrtOp>(::sqrt))
      .Case(gives<ExpOp>(::exp))
      .Case(gives<Expm1Op>(::expm1))
      .Case(gives<LogOp>(::log))
      .Case(gives<Log1pOp>(::log1p))
      .Case(gives<SigmoidOp>(sigmoid))
      .Case(gives<ErfOp>(::erf))
      .Case(gives<SinOp>(::sin))
      .Case(gives<CosOp>(::cos))
      .Case(gives<TanOp>(::tan))
      .Case(gives<AsinOp>(::asin))
      .Case(gives<AcosOp>(::acos))
      .Case(gives<AtanOp>(::atan))
      .Case(gives<SinhOp>(::sinh))
      .Case(gives<CoshOp>(::cosh))
      .Case(gives<TanhOp>(::tanh))
      .Case(gives<AsinhOp>(::asinh))
      .Case(gives<AcoshOp>(::acosh))
      .Case(gives<AtanhOp>(::atanh))
      .Case([](GeluOp op) {
        return op.getApproximate() ? approximateGelu : gelu;
      })
      .Default(nullptr);
}

template <typename W>
static W negate(W a) {
  return W(-Wrapping<W>(a));
}

template <typename W>
static bool isMinusOne(W a) {
  return std::is_signed_v<W> && a == W(-1);
}

template <typename W>
static W integerPower(W base, W exponent) {
  if (std::cmp_less(exponent, 0)) {
    if (isMinusOne(base))
      return exponent % 2 ? base : 1;
    return base == 1;
  }
  W result = 1;
  for (; exponent; exponent /= 2, base = multiply(base, base))
    if (exponent % 2)
      result = multiply(result, base);
  return result;
}

static Tensor evaluateOnFloats(const Evaluation &e) {
  using W = double;
  if (isa<AbsOp>(e.op))
    return map<W>(e, [](W a, W) { return std::fabs(a); });
  if (isa<DivOp>(e.op))
    return map<W>(e, std::divides());
  if (isa<RemOp>(e.op))
    return map<W>(e, [](W a, W b) { return std::fmod(a, b); });
  if (isa<PowOp>(e.op))
    return map<W>(e, [](W a, W b) { return std::pow(a, b); });
  MathFunction function = getMathFunction(e.op);
  assert(function && "an elementwise op has no meaning");
  return map<W>(e, [=](W a, W) { return function(a); });
}

template <typename W>
static Tensor evaluateOnIntegers(const Evaluation &e) {
  uint64_t width = getByteSize(e.type) * 8;
  if (isa<AbsOp>(e.op))
    return map<W>(e, [](W a, W) { return a > 0 ? a : negate(a); });
  if (isa<NotOp>(e.op))
    return map<W>(e, [&](W a, W) { return e.type == DType::Bool ? !a : ~a; });
  if (isa<AndOp>(e.op))
    return map<W>(e, std::bit_and());
  if (isa<OrOp>(e.op))
    return map<W>(e, std::bit_or());
  if (isa<XorOp>(e.op))
    return map<W>(e, std::bit_xor());
  if (isa<DivOp>(e.op))
    return map<W>(e, [](W a, W b) {
      return b == 0 ? 0 : isMinusOne(b) ? negate(a) : a / b;
    });
  if (isa<RemOp>(e.op))
    return map<W>(e,
                  [](W a, W b) { return b == 0 || isMinusOne(b) ? 0 : a % b; });
  if (isa<PowOp>(e.op))
    return map<W>(e, integerPower<W>);
  if (isa<ShlOp>(e.op))
    return map<W>(e,
                  [=](W a, W b) { return uint64_t(b) < width ? a << b : 0; });
  assert(isa<ShrOp>(e.op) && "an elementwise op has no meaning");
  return map<W>(e, [=](W a, W b) {
    return uint64_t(b) < width ? a >> b : W(std::cmp_less(a, 0) ? -1 : 0);
  });
}

template <typename W>
static Tensor evaluateAs(const Evaluation &e) {
  if (isa<ConvertOp>(e.op))
    return map<W>(e, [](W a, W) { return a; });
  if (isa<NegOp>(e.op))
    return map<W>(e, [](W a, W) { return negate(a); });
  if (isa<AddOp>(e.op))
    return map<W>(e, [](W a, W b) { return add(a, b); });
  if (isa<SubOp>(e.op))
    return map<W>(e, [](W a, W b) { return add(a, negate(b)); });
  if (isa<MulOp>(e.op))
    return map<W>(e, [](W a, W b) { return multiply(a, b); });
  if (isa<MaxOp, MinOp>(e.op)) {
    Combiner combiner = isa<MaxOp>(e.op) ? Combiner::Max : Combiner::Min;
    return map<W>(e, [=](W a, W b) { return combine(combiner, a, b); });
  }
  if (auto op = dyn_cast<CompareOp>(e.op)) {
    Predicate predicate = op.getPredicate();
    return map<W>(e, [=](W a, W b) { return compare(predicate, a, b); });
  }
  if constexpr (std::is_integral_v<W>)
    return evaluateOnIntegers<W>(e);
  else
    return evaluateOnFloats(e);
}

static Tensor select(const Evaluation &e) {
  Tensor result(e.type, e.shape);
  int64_t size = getByteSize(e.type);
  const char *onTrue = e.operands[1].getBytes().data();
  const char *onFalse = e.operands[2].getBytes().data();
  char *out = result.getMutableBytes().data();
  for (auto [i, chosen] : llvm::enumerate(e.operands[0].getValues<uint8_t>()))
    std::copy_n((chosen ? onTrue : onFalse) + i * size, size, out + i * size);
  return result;
}

std::optional<Tensor> interpreter::evaluateElementwise(const Evaluation &e) {
  if (!isElementwise(e.op))
    return std::nullopt;
  if (isa<SelectOp>(e.op))
    return select(e);
  if (std::optional<Tensor> result = evaluateQuantization(e))
    return result;
  return withWideType(e.operands[0].getDType(),
                      [&]<typename W>(W) { return evaluateAs<W>(e); });
}
