//===- RaiseComposites.cpp - Recognising spelled-out composites -----------===//

#include "Kiln/Transforms/Matching.h"
#include "Kiln/Transforms/Passes.h"
#include "Kiln/Transforms/RaiseAttention.h"
#include "Kiln/Transforms/RaiseNorms.h"

#include <array>
#include <cmath>
#include <numbers>

namespace kiln {
#define GEN_PASS_DEF_RAISECOMPOSITESPASS
#include "Kiln/Transforms/Passes.h.inc"
} // namespace kiln

using namespace kiln;
using namespace kiln::matching;

//===----------------------------------------------------------------------===//
// Softmax
//===----------------------------------------------------------------------===//

/// The x of `x - max(x)`. Without that shift exp overflows where a softmax does
/// not, so such a graph is not raised.
static Value matchShift(Value value, ArrayRef<int64_t> axes) {
  for (auto [x, largest] : operandsOf<SubOp>(value))
    if (matchReduce(matchBroadcast(largest, axes), Combiner::Max, axes) == x)
      return x;
  return {};
}

static Value raiseSoftmax(OpBuilder &builder, Value result) {
  auto [powers, sum, axes] = matchQuotient(result);
  Value x = matchShift(inputOf<ExpOp>(powers), axes);
  if (!x || matchReduce(sum, Combiner::Add, axes) != powers ||
      !isSelfContained(result, x))
    return {};
  return SoftmaxOp::create(builder, result.getLoc(), x, axes);
}

static Value raiseLogSoftmax(OpBuilder &builder, Value result) {
  auto op = match<SubOp>(result);
  auto logSum = op ? match<BroadcastOp>(op.getRhs()) : BroadcastOp();
  if (!logSum)
    return {};
  ArrayRef<int64_t> axes = logSum.getAxes();
  Value x = matchShift(op.getLhs(), axes);
  Value powers =
      matchReduce(inputOf<LogOp>(logSum.getInput()), Combiner::Add, axes);
  if (!x || inputOf<ExpOp>(powers) != op.getLhs() ||
      !isSelfContained(result, x))
    return {};
  return LogSoftmaxOp::create(builder, result.getLoc(), x, axes);
}

//===----------------------------------------------------------------------===//
// GELU. Frameworks group its sums and products in many ways, so the matcher
// multiplies them out and compares coefficients.
//===----------------------------------------------------------------------===//

namespace {
/// The coefficients of x^i * t^j, at [i + 4 * j].
using Polynomial = std::array<double, 8>;

struct Variables {
  Value x, t;
};
} // namespace

static constexpr int kMaxGeluDepth = 5;

static std::optional<Polynomial> multiply(const Polynomial &a,
                                          const Polynomial &b) {
  Polynomial product = {};
  for (size_t i = 0; i < a.size(); ++i)
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0)
        continue;
      if (i % 4 + j % 4 >= 4 || i + j >= product.size())
        return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  return product;
}

/// Takes only positive constants, so that no terms cancel.
static std::optional<Polynomial> expand(Value value, Variables variables,
                                        int depth = kMaxGeluDepth) {
  if (value == variables.x)
    return Polynomial{0, 1};
  if (value == variables.t)
    return Polynomial{0, 0, 0, 0, 1};
  if (std::optional<double> number = getSplatNumber(value))
    return *number > 0 ? std::optional(Polynomial{*number}) : std::nullopt;
  Operation *op = value.getDefiningOp();
  if (depth == 0 || !llvm::isa_and_present<AddOp, MulOp, DivOp, PowOp>(op))
    return std::nullopt;
  std::optional<Polynomial> a = expand(op->getOperand(0), variables, depth - 1);
  std::optional<Polynomial> b = expand(op->getOperand(1), variables, depth - 1);
  if (!a || !b)
    return std::nullopt;
  if (isa<MulOp>(op))
    return multiply(*a, *b);
  if (isa<AddOp>(op)) {
    llvm::transform(llvm::seq(a->size()), a->begin(),
                    [&](size_t i) { return (*a)[i] + (*b)[i]; });
    return a;
  }
  std::optional<double> number = getSplatNumber(op->getOperand(1));
  if (isa<DivOp>(op))
    return number ? multiply(*a, {1 / *number}) : std::nullopt;
  std::optional<Polynomial> square = multiply(*a, *a);
  return number == 3.0 && square ? multiply(*square, *a) : std::nullopt;
}

static bool expandsTo(Value value, Variables variables,
                      const Polynomial &expected) {
  std::optional<Polynomial> actual = expand(value, variables);
  return actual && llvm::equal(*actual, expected, [&](double a, double b) {
           return isAbout(a, b, value);
         });
}

/// The results of erf and tanh, and all other operands, in the few elementwise
/// ops that lead to `value`.
static void collectVariables(Value value, int depth,
                             SmallVectorImpl<Value> &curves,
                             SmallVectorImpl<Value> &others) {
  Operation *op = value.getDefiningOp();
  if (llvm::isa_and_present<ErfOp, TanhOp>(op))
    curves.push_back(value);
  if (!llvm::is_contained(others, value))
    others.push_back(value);
  if (depth > 0 && llvm::isa_and_present<AddOp, MulOp, DivOp>(op))
    for (Value operand : op->getOperands())
      collectVariables(operand, depth - 1, curves, others);
}

static Value raiseGelu(OpBuilder &builder, Value result) {
  SmallVector<Value> curves, inputs;
  collectVariables(result, 3, curves, inputs);
  double slope = std::sqrt(2 / std::numbers::pi);
  for (Value t : curves) {
    Operation *curve = t.getDefiningOp();
    bool approximate = isa<TanhOp>(curve);
    Polynomial argument = approximate
                              ? Polynomial{0, slope, 0, slope * 0.044715}
                              : Polynomial{0, 1 / std::numbers::sqrt2};
    for (Value x : inputs)
      if (expandsTo(result, {x, t}, {0, 0.5, 0, 0, 0, 0.5}) &&
          expandsTo(curve->getOperand(0), {x, {}}, argument) &&
          isSelfContained(result, x))
        return GeluOp::create(builder, result.getLoc(), x, approximate);
  }
  return {};
}

static Value raise(OpBuilder &builder, Operation *op) {
  Value result = op->getResult(0);
  if (!isa<AddOp, SubOp, MulOp, DivOp, DotOp>(op) || !isFloat(getDType(result)))
    return {};
  for (auto *attempt : {raiseSoftmax, raiseLogSoftmax, raiseLayerNorm,
                        raiseBatchNorm, raiseGelu, raiseAttention})
    if (Value composite = attempt(builder, result))
      return composite;
  return {};
}

namespace {
struct RaiseCompositesPass
    : impl::RaiseCompositesPassBase<RaiseCompositesPass> {
  void runOnOperation() override {
    rewriteEachOp(getOperation(), [](OpBuilder &builder, Operation *op) {
      return raise(builder, op);
    });
  }
};
} // namespace
