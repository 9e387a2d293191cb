//===- ElementwiseRules.cpp - Gradients of elementwise ops ----------------===//
//
// In these files y is an op's result and dy its gradient. Where it can, a rule
// reads y rather than the operand, since the next op keeps y anyway.
//
//===----------------------------------------------------------------------===//

#include "Kiln/Autodiff/Rules.h"
#include "Kiln/IR/Quantization.h"
#include "Kiln/IR/Search.h"
#include "Kiln/Transforms/Rewriting.h"

#include <numbers>

using namespace kiln;
using namespace kiln::autodiff;

/// Adds the rule that `formula(dy, x, y)` is the gradient of the operand x.
template <typename Op>
static void addUnary(Rules &rules, Term (*formula)(Term, Term, Term)) {
  rules.add<Op>([formula](Op op, Term dy, Sweep &g) {
    g.accumulate(op.getInput(),
                 formula(widen(dy), g.wide(op.getInput()), g.wide(op)));
  });
}

static Term root(Term x) { return apply<SqrtOp>(x); }

/// 1 - x^2, without cancellation near 1.
static Term oneMinusSquare(Term x) { return (1 - x) * (1 + x); }

static void addUnaryRules(Rules &rules) {
#define KILN_UNARY_RULE(Op, formula)                                           \
  addUnary<Op>(rules, [](Term dy, Term x, Term y) { return formula; })
  KILN_UNARY_RULE(NegOp, -dy);
  KILN_UNARY_RULE(AbsOp, where(x < 0, -dy, where(equal(x, 0), 0, dy)));
  KILN_UNARY_RULE(SqrtOp, dy / (y * 2));
  KILN_UNARY_RULE(ExpOp, (dy * y));
  KILN_UNARY_RULE(Expm1Op, dy * (y + 1));
  KILN_UNARY_RULE(LogOp, dy / x);
  KILN_UNARY_RULE(Log1pOp, dy / (x + 1));
  KILN_UNARY_RULE(SigmoidOp, dy * (1 - y) * y);
  KILN_UNARY_RULE(ErfOp,
                  dy * (apply<ExpOp>(-x * x) * (2 * std::numbers::inv_sqrtpi)));
  KILN_UNARY_RULE(SinOp, dy * apply<CosOp>(x));
  KILN_UNARY_RULE(CosOp, -dy * apply<SinOp>(x));
  KILN_UNARY_RULE(TanOp, dy * (y * y + 1));
  KILN_UNARY_RULE(AsinOp, dy / root(oneMinusSquare(x)));
  KILN_UNARY_RULE(AcosOp, -dy / root(oneMinusSquare(x)));
  KILN_UNARY_RULE(AtanOp, dy / (x * x + 1));
  KILN_UNARY_RULE(SinhOp, dy * apply<CoshOp>(x));
  KILN_UNARY_RULE(CoshOp, dy * apply<SinhOp>(x));
  KILN_UNARY_RULE(TanhOp, dy * oneMinusSquare(y));
  KILN_UNARY_RULE(AsinhOp, dy / root(x * x + 1));
  KILN_UNARY_RULE(AcoshOp, dy / root((x - 1) * (x + 1)));
  KILN_UNARY_RULE(AtanhOp, dy / oneMinusSquare(x));
#undef KILN_UNARY_RULE
}

/// Reusing y avoids b * b, which can overflow where the gradient does not.
static void divide(DivOp op, Term dy, Sweep &g) {
  Term da = widen(dy) / g.wide(op.getRhs());
  g.accumulate(op.getLhs(), da);
  g.accumulate(op.getRhs(), -da * g.wide(op));
}

/// y is a - q * b for a whole q.
static void takeRemainder(RemOp op, Term dy, Sweep &g) {
  Term multiple = g.wide(op.getLhs()) - g.wide(op);
  g.accumulate(op.getLhs(), dy);
  g.accumulate(op.getRhs(),
               -widen(dy) * apply<RoundOp>(multiple / g.wide(op.getRhs())));
}

/// The number that fills `value`, however it has been broadcast.
static std::optional<double> getNumber(Value value) {
  return getSplatNumber(skipViews(value));
}

/// As in PyTorch, x^0 has slope 0 at every x, and 0^b has slope 0 for b >= 0.
static void power(PowOp op, Term dy, Sweep &g) {
  Term a = g.wide(op.getLhs()), b = g.wide(op.getRhs());
  dy = widen(dy);
  if (std::optional<double> exponent = getNumber(op.getRhs())) {
    if (*exponent != 0)
      g.accumulate(op.getLhs(), dy * (apply<PowOp>(a, *exponent - 1) * b));
    return;
  }
  Term isZero = equal(a, 0);
  Term lowered = where(isZero & equal(b, 0), 0, b - 1);
  g.accumulate(op.getLhs(), dy * (apply<PowOp>(a, lowered) * b));
  Term logarithm = apply<LogOp>(where(isZero & (b >= 0), 1, a));
  g.accumulate(op.getRhs(), dy * (g.wide(op) * logarithm));
}

/// Tied operands share the gradient. Against a constant, which is ReLU or a
/// clip, a tie gets none.
template <typename Op>
static void chooseExtreme(Op op, Term dy, Sweep &g) {
  constexpr bool isMax = std::same_as<Op, MaxOp>;
  for (int index : {0, 1}) {
    Term x = g.term(op->getOperand(index));
    Term other = g.term(op->getOperand(1 - index));
    if (std::optional<double> bound = getNumber(other)) {
      Term y = g.term(op);
      g.accumulate(x, where(isMax ? y <= *bound : y >= *bound, 0, dy));
    } else {
      Term share = where(equal(x, other), dy * 0.5, dy);
      g.accumulate(x, where(isMax ? x < other : x > other, 0, share));
    }
  }
}

void autodiff::addElementwiseRules(Rules &rules) {
  addUnaryRules(rules);
  rules.add<AddOp>([](AddOp op, Term dy, Sweep &g) {
    g.accumulate(op.getLhs(), dy);
    g.accumulate(op.getRhs(), dy);
  });
  rules.add<SubOp>([](SubOp op, Term dy, Sweep &g) {
    g.accumulate(op.getLhs(), dy);
    g.accumulate(op.getRhs(), -dy);
  });
  rules.add<MulOp>([](MulOp op, Term dy, Sweep &g) {
    g.accumulate(op.getLhs(), dy * g.term(op.getRhs()));
    g.accumulate(op.getRhs(), dy * g.term(op.getLhs()));
  });
  rules.add<DivOp>(divide);
  rules.add<RemOp>(takeRemainder);
  rules.add<PowOp>(power);
  rules.add<MaxOp>(chooseExtreme<MaxOp>);
  rules.add<MinOp>(chooseExtreme<MinOp>);
  rules.add<SelectOp>([](SelectOp op, Term dy, Sweep &g) {
    Term condition = g.term(op.getCondition());
    g.accumulate(op.getOnTrue(), where(condition, dy, 0));
    g.accumulate(op.getOnFalse(), where(condition, 0, dy));
  });
  rules.add<ConvertOp>(
      [](ConvertOp op, Term dy, Sweep &g) { g.accumulate(op.getInput(), dy); });
  rules.add<DequantizeOp>([](DequantizeOp op, Term dy, Sweep &g) {
    Term one = g.wide(op.getScale()).filledWith(1);
    Term levels =
        dy.emit<DequantizeOp>(op.getInput(), one.getValue(), op.getZeroPoint());
    g.accumulate(op.getScale(), widen(dy) * levels);
  });
  rules.addZeroDerivative<FloorOp, CeilOp, RoundOp, CompareOp, NotOp, AndOp,
                          OrOp, XorOp, ShlOp, ShrOp, QuantizeOp>();
}
