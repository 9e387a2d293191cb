//===- MathOps.cpp - Arithmetic, logic and casts --------------------------===//

#include "Kiln/IR/Constants.h"
#include "Node.h"
#include "kiln/Builder/Arrays.h"
#include "kiln/Builder/Bits.h"
#include "kiln/Builder/ControlFlow.h"
#include "kiln/Builder/Special.h"

#include <cmath>
#include <numbers>

namespace kiln::tf {

/// The first two inputs, in one shape.
static std::pair<Expr, Expr> getOperands(Node &node) {
  SmallVector<Expr> both = broadcastOperands({node.input(0), node.input(1)});
  return {both[0], both[1]};
}

#define KILN_UNARY(Name, result)                                               \
  TF_IMPORTER(Name) {                                                          \
    Expr x = node.input(0);                                                    \
    return result;                                                             \
  }

#define KILN_BINARY(Name, result)                                              \
  TF_IMPORTER(Name) {                                                          \
    auto [x, y] = getOperands(node);                                           \
    return result;                                                             \
  }

static Expr square(Expr x) { return x * x; }

static Expr stopGradient(Expr x) {
  return isFloat(x.getDType())
             ? x.getBuilder().create<StopGradientOp>(x.getValue())
             : x;
}

//===----------------------------------------------------------------------===//
// One operand
//===----------------------------------------------------------------------===//

KILN_UNARY(Abs, apply<AbsOp>(x))
KILN_UNARY(Acos, apply<AcosOp>(x))
KILN_UNARY(Acosh, apply<AcoshOp>(x))
KILN_UNARY(Asin, apply<AsinOp>(x))
KILN_UNARY(Asinh, apply<AsinhOp>(x))
KILN_UNARY(Atan, apply<AtanOp>(x))
KILN_UNARY(Atanh, apply<AtanhOp>(x))
KILN_UNARY(Ceil, apply<CeilOp>(x))
KILN_UNARY(Cos, apply<CosOp>(x))
KILN_UNARY(Cosh, apply<CoshOp>(x))
KILN_UNARY(Erf, apply<ErfOp>(x))
KILN_UNARY(Exp, apply<ExpOp>(x))
KILN_UNARY(Expm1, apply<Expm1Op>(x))
KILN_UNARY(Floor, apply<FloorOp>(x))
KILN_UNARY(Invert, ~x)
KILN_UNARY(IsFinite, apply<AbsOp>(x) < HUGE_VAL)
KILN_UNARY(IsInf, equal(apply<AbsOp>(x), HUGE_VAL))
KILN_UNARY(IsNan, isNaN(x))
KILN_UNARY(Log, apply<LogOp>(x))
KILN_UNARY(Log1p, apply<Log1pOp>(x))
KILN_UNARY(Neg, -x)
KILN_UNARY(Reciprocal, 1 / x)
KILN_UNARY(Round, isFloat(x.getDType()) ? apply<RoundOp>(x) : x)
KILN_UNARY(Rsqrt, 1 / apply<SqrtOp>(x))
KILN_UNARY(Sigmoid, apply<SigmoidOp>(x))
KILN_UNARY(Sign, sign(where(equal(x, 0), 0, stopGradient(x))))
KILN_UNARY(Sin, apply<SinOp>(x))
KILN_UNARY(Sinh, apply<SinhOp>(x))
KILN_UNARY(Sqrt, apply<SqrtOp>(x))
KILN_UNARY(Square, square(x))
KILN_UNARY(Tan, apply<TanOp>(x))
KILN_UNARY(Tanh, apply<TanhOp>(x))

// These take the op's result, and then the gradient of that.
KILN_BINARY(ReciprocalGrad, -y * x * x)
KILN_BINARY(RsqrtGrad, y * -0.5 * x * x * x)
KILN_BINARY(SigmoidGrad, (1 - x) * x * y)
KILN_BINARY(SqrtGrad, y * 0.5 / x)
KILN_BINARY(TanhGrad, (1 - x * x) * y)

TF_IMPORTER(PopulationCount) {
  Expr x = node.input(0);
  Expr shifts = iota(node.getBuilder(), 8 * getByteSize(x.getDType()));
  shifts = convert(shifts, x.getDType());
  Expr bits = convert(apply<ShrOp>(unsqueeze(x, -1), shifts) & 1, DType::U8);
  return reduce(Combiner::Add, bits, -1, false);
}

TF_IMPORTER(Cast) {
  Expr x = node.input(0);
  DType from = x.getDType(), to = node.getType("DstT");
  if (node.getFlag("Truncate") && isFloat(from) && isFloat(to) &&
      getByteSize(to) < getByteSize(from)) {
    int64_t lost = getFractionWidth(from) - getFractionWidth(to);
    Expr cut = fromBits(toBits(x) & -(int64_t(1) << lost), from);
    x = withGradient(cut, x, [](Expr seed) { return Exprs{seed}; });
  }
  return convert(x, to);
}

KILN_UNARY(Bitcast, bitcast(x, node.getType("type")))

//===----------------------------------------------------------------------===//
// Sums and products
//===----------------------------------------------------------------------===//

KILN_BINARY(AddV2, x + y)
KILN_BINARY(Sub, x - y)
KILN_BINARY(SquaredDifference, square(x - y))

TF_IMPORTER(AddN) {
  Expr sum = node.input(0);
  for (Expr term : node.getInputs(1))
    sum = sum + conform(term, sum.getShape(), "each term");
  return sum;
}

/// Splits a product into its constant part and its other factors. It looks no
/// further than GELU needs.
static void collectFactors(Value value, double &scale,
                           SmallVectorImpl<Value> &factors, int depth,
                           Value leaf = {}) {
  Operation *op = value == leaf || depth == 0 ? nullptr : value.getDefiningOp();
  if (std::optional<Tensor> number = getSplatValue(value)) {
    scale *= number->getAsDouble(0);
  } else if (llvm::isa_and_present<MulOp, NegOp>(op)) {
    scale *= isa<NegOp>(op) ? -1 : 1;
    for (Value operand : op->getOperands())
      collectFactors(operand, scale, factors, depth - 1, leaf);
  } else if (llvm::isa_and_present<DivOp>(op) &&
             (number = getSplatValue(op->getOperand(1)))) {
    scale /= number->getAsDouble(0);
    collectFactors(op->getOperand(0), scale, factors, depth - 1, leaf);
  } else {
    factors.push_back(value);
  }
}

/// The x of `0.5 * x * erfc(-x / sqrt(2))`. Once erfc is in primitives, no pass
/// could tell that this is GELU.
static Expr matchGelu(Expr product) {
  Builder &builder = product.getBuilder();
  DType type = product.getDType();
  if (!isFloat(type))
    return {};
  double unused = 1;
  SmallVector<Value> candidates;
  collectFactors(product, unused, candidates, 2);
  for (Value curve : candidates) {
    Expr argument = matchErfc({builder, curve});
    // x may itself be a product, so try each depth.
    for (int depth = 1; argument && depth <= 2; ++depth) {
      double slope = 1, scale = 1;
      SmallVector<Value> inner, outer;
      collectFactors(argument, slope, inner, depth);
      collectFactors(product, scale, outer, 2,
                     inner.empty() ? curve : inner[0]);
      if (inner.size() == 1 && outer.size() == 2 && scale == 0.5 &&
          llvm::is_contained(outer, inner[0]) &&
          llvm::is_contained(outer, curve) &&
          std::abs(slope * std::numbers::sqrt2 + 1) <=
              std::ldexp(2.0, -int(getFractionWidth(type))))
        return {builder, inner[0]};
    }
  }
  return {};
}

TF_IMPORTER(Mul) {
  auto [x, y] = getOperands(node);
  Expr product = x * y;
  if (Expr input = matchGelu(product))
    return node.getBuilder().create<GeluOp>(input.getValue(), false);
  return product;
}

static Expr multiplyUnlessZero(Expr x, Expr y) {
  Expr isZero = equal(y, 0);
  return where(isZero, 0, x * y);
}

TF_IMPORTER(MulNoNan) {
  auto [x, y] = getOperands(node);
  return withGradient(multiplyUnlessZero(x, y), {x, y}, [&](Expr seed) {
    return Exprs{multiplyUnlessZero(seed, y), multiplyUnlessZero(x, seed)};
  });
}

/// `function(y)`, or 0 where `guard` is 0, which then has no gradient either.
static Expr unlessZero(Expr guard, Expr y, function_ref<Expr(Expr)> function) {
  Expr isZero = equal(guard, 0);
  return where(isZero, 0, function(where(isZero, 1, y)));
}

KILN_BINARY(DivNoNan, unlessZero(y, y, [&](Expr y) { return x / y; }))
KILN_BINARY(Xdivy, unlessZero(x, y, [&](Expr y) { return x / y; }))

/// `x * logarithm`, or 0 where x is. The logarithm is that of `y + offset`.
static Expr weighLogarithm(Expr x, Expr y, Expr logarithm, double offset) {
  Expr product = multiplyUnlessZero(logarithm, x);
  return withGradient(product, {x, y}, [&](Expr seed) {
    Expr slope = unlessZero(x, y + offset, [&](Expr z) { return x / z; });
    return Exprs{seed * logarithm, seed * slope};
  });
}

KILN_BINARY(Xlogy, weighLogarithm(x, y, apply<LogOp>(y), 0))
KILN_BINARY(Xlog1py, weighLogarithm(x, y, apply<Log1pOp>(y), 1))

TF_IMPORTER(Pow) {
  Builder &builder = node.getBuilder();
  auto [x, y] = getOperands(node);
  if (isSignedInteger(x.getDType()))
    builder.check(reduceAll(Combiner::Min, y) >= 0,
                  Message("an integer cannot be raised to a negative power"));
  if (!isFloat(x.getDType()) || getSplatValue(y))
    return apply<PowOp>(x, y);
  // The exponent gets a gradient only where the base is positive.
  Expr isPositive = x > 0;
  Expr fixed = stopGradient(y);
  return apply<PowOp>(x, where(isPositive, y, fixed));
}

//===----------------------------------------------------------------------===//
// Division
//===----------------------------------------------------------------------===//

static std::pair<Expr, Expr> getDividendAndDivisor(Node &node) {
  auto [x, y] = getOperands(node);
  checkDivisor(node.input(1), product(x.getShape()));
  return {x, y};
}

/// `formula` of integers that are known in terms of the open sizes, or null.
static Expr foldSizes(Expr x, Expr y, Dim (*formula)(Dim, Dim)) {
  Builder &builder = x.getBuilder();
  if (x.getDType() != DType::I32 && x.getDType() != DType::I64)
    return {};
  if (product(x.getShape()).asConstant().value_or(INT64_MAX) >
      kMaxInlineElements)
    return {};
  std::optional<Shape> a = builder.tryGetDims(x), b = builder.tryGetDims(y);
  if (!a || !b || (asConstants(*a) && asConstants(*b)))
    return {};
  for (auto [result, divisor] : llvm::zip(*a, *b))
    result = formula(result, divisor);
  return convert(view(builder.sizes(*a), x.getShape()), x.getDType());
}

/// Whether rounding toward zero, which left `rest`, was rounding up.
static Expr wasRoundedUp(Expr rest, Expr divisor) {
  Expr isPositive = rest > 0, isNegative = rest < 0;
  return where(divisor < 0, isPositive, isNegative);
}

TF_IMPORTER(RealDiv) {
  auto [x, y] = getDividendAndDivisor(node);
  return x / y;
}

TF_IMPORTER(TruncateDiv) {
  auto [x, y] = getDividendAndDivisor(node);
  Expr ratio = x / y;
  if (!isFloat(x.getDType()))
    return ratio;
  Expr up = apply<CeilOp>(ratio), down = apply<FloorOp>(ratio);
  return where(ratio < 0, up, down);
}

TF_IMPORTER(TruncateMod) {
  auto [x, y] = getDividendAndDivisor(node);
  return apply<RemOp>(x, y);
}

TF_IMPORTER(FloorDiv) {
  auto [x, y] = getDividendAndDivisor(node);
  if (Expr folded = foldSizes(x, y, floorDiv))
    return folded;
  Expr ratio = x / y;
  if (isFloat(x.getDType()))
    return apply<FloorOp>(ratio);
  return ratio - convert(wasRoundedUp(x - ratio * y, y), x.getDType());
}

TF_IMPORTER(FloorMod) {
  auto [x, y] = getDividendAndDivisor(node);
  if (Expr folded = foldSizes(x, y, floorMod))
    return folded;
  // Unlike Python's, a zero keeps the sign of the dividend.
  Expr rest = apply<RemOp>(x, y), isWrong = wasRoundedUp(rest, y);
  return where(isWrong, rest + y, rest);
}

TF_IMPORTER(Atan2) {
  auto [y, x] = getOperands(node);
  Expr height = apply<AbsOp>(y), width = apply<AbsOp>(x);
  // Two zeros and two infinities have no quotient.
  Expr slope = height / width;
  slope = where(equal(height, width), convert(height > 0, x.getDType()), slope);
  Expr angle = apply<AtanOp>(slope);
  angle = where(hasSignBit(x), std::numbers::pi - angle, angle);
  angle = where(hasSignBit(y), -angle, angle);
  return withGradient(angle, {y, x}, [&](Expr seed) {
    Expr scaled = seed / (square(x) + square(y));
    return Exprs{x * scaled, -y * scaled};
  });
}

TF_IMPORTER(NextAfter) {
  auto [x, y] = getOperands(node);
  Expr bits = toBits(x), isUp = y > x, isZero = equal(x, 0);
  Expr grows = where(x > 0, isUp, ~isUp) | isZero;
  Expr next = fromBits(where(grows, bits + 1, bits - 1), x.getDType());
  Expr least = apply<AbsOp>(next);
  next = where(isZero, where(isUp, least, -least), next);
  next = where(equal(x, y), y, where(isNaN(x) | isNaN(y), x + y, next));
  return withGradient(next, x, [](Expr seed) { return Exprs{seed}; });
}

//===----------------------------------------------------------------------===//
// Comparing and choosing
//===----------------------------------------------------------------------===//

/// `y` where it is beyond `x`. TensorFlow gives `x` all the gradient of a tie,
/// which `kiln.max` and `kiln.min` do not.
static Expr takeExtreme(Predicate beyond, Expr x, Expr y) {
  if (!isFloat(x.getDType()))
    return beyond == Predicate::GT ? apply<MaxOp>(x, y) : apply<MinOp>(x, y);
  Expr isBeyond = compare(beyond, y, x);
  std::optional<Tensor> bound = getSplatValue(y);
  if (!bound || std::isnan(bound->getAsDouble(0)))
    isBeyond = isBeyond | isNaN(y);
  return where(isBeyond, y, x);
}

KILN_BINARY(Maximum, takeExtreme(Predicate::GT, x, y))
KILN_BINARY(Minimum, takeExtreme(Predicate::LT, x, y))

TF_IMPORTER(ClipByValue) {
  Expr x = takeExtreme(Predicate::LT, node.input(0), node.input(2));
  return takeExtreme(Predicate::GT, x, node.input(1));
}

KILN_BINARY(Greater, x > y)
KILN_BINARY(GreaterEqual, x >= y)
KILN_BINARY(Less, x < y)
KILN_BINARY(LessEqual, x <= y)
KILN_BINARY(ApproximateEqual, apply<AbsOp>(x - y) < node.getFloat("tolerance"))

static Expr importEquality(Node &node, Predicate predicate) {
  Expr x = node.input(0), y = node.input(1);
  if (!node.getFlag("incompatible_shape_error"))
    for (auto [a, b] :
         llvm::zip(llvm::reverse(x.getShape()), llvm::reverse(y.getShape())))
      if (a.isConstant() && b.isConstant() && a != b && a != 1 && b != 1)
        return node.getBuilder().splat({}, DType::Bool,
                                       predicate == Predicate::NE);
  return compare(predicate, x, y);
}

TF_IMPORTER(Equal) { return importEquality(node, Predicate::EQ); }
TF_IMPORTER(NotEqual) { return importEquality(node, Predicate::NE); }

TF_IMPORTER(SelectV2) {
  return where(node.input(0), node.input(1), node.input(2));
}

TF_IMPORTER(Select) {
  Expr condition = node.input(0), x = node.input(1);
  Expr y = conform(node.input(2), x.getShape(), "the second choice");
  if (condition.getRank() == 1 && x.getRank() > 1)
    condition = alongAxis(conform(condition, x.getDim(0), "the condition"), 0,
                          x.getRank());
  else if (condition.getRank() > 0)
    condition = conform(condition, x.getShape(), "the condition");
  return where(condition, x, y);
}

//===----------------------------------------------------------------------===//
// Bits
//===----------------------------------------------------------------------===//

/// TensorFlow's kernels clamp an amount to the width.
static Expr limitShift(Expr amount) {
  return clamp(amount, 0, 8 * getByteSize(amount.getDType()) - 1);
}

KILN_BINARY(BitwiseAnd, (x & y))
KILN_BINARY(BitwiseOr, x | y)
KILN_BINARY(BitwiseXor, apply<XorOp>(x, y))
KILN_BINARY(LeftShift, apply<ShlOp>(x, limitShift(y)))
KILN_BINARY(RightShift, apply<ShrOp>(x, limitShift(y)))

} // namespace kiln::tf
