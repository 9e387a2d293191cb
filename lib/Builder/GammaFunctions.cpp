//===- GammaFunctions.cpp - The gamma function and its kin ----------------===//
//
// Formulas are numbered as in NIST's Digital Library of Mathematical Functions.
// The side of a `where` that is not chosen gets harmless operands, so that it
// adds no NaN to a gradient.
//
//===----------------------------------------------------------------------===//

#include "kiln/Builder/ControlFlow.h"
#include "kiln/Builder/Special.h"
#include "kiln/Builder/Variables.h"

#include <cmath>
#include <numbers>

using namespace kiln;
using namespace kiln::build;
using std::numbers::pi;

static constexpr double kNaN = NAN;

/// B(2), B(4) and so on.
static constexpr double kBernoulli[] = {1.0 / 6,   -1.0 / 30,    1.0 / 42,
                                        -1.0 / 30, 5.0 / 66,     -691.0 / 2730,
                                        7.0 / 6,   -3617.0 / 510};

/// From here on, series with those terms have all the digits of an f64.
static constexpr int kLarge = 10;

static Expr toDouble(Expr x) { return convert(x, DType::F64); }

static SmallVector<Expr> toDoubles(ArrayRef<Operand> operands) {
  return llvm::map_to_vector(broadcastOperands(operands), toDouble);
}

static Expr isWhole(Expr x) { return equal(x, apply<FloorOp>(x)); }

/// The sum of B(2k) / divisor(2k) / z^2k.
static Expr sumBernoulli(Expr z, function_ref<double(double)> divisor) {
  Expr step = 1 / (z * z), sum;
  for (size_t k = std::size(kBernoulli); k > 0; --k) {
    double term = kBernoulli[k - 1] / divisor(double(2 * k));
    sum = sum ? (sum + term) * step : step * term;
  }
  return sum;
}

/// Stirling's series, for a positive x.
static Expr logGammaOfPositive(Expr x) {
  Expr isSmall = x < kLarge;
  Expr small = where(isSmall, x, 1), rising = small;
  for (int i = 1; i < kLarge; ++i)
    rising = rising * (small + i);
  Expr z = where(isSmall, x + kLarge, x);
  Expr y = z - 0.5;
  y = y * (apply<LogOp>(z) - 1) + (std::log(2 * pi) - 1) / 2;
  y = y + z * sumBernoulli(z, [](double n) { return n * (n - 1); });
  return y - where(isSmall, apply<LogOp>(rising), 0);
}

/// π times the distance from the nearest whole number, for a negative x.
static Expr getReflectionAngle(Expr x, Expr isNegative) {
  return where(isNegative, x - apply<RoundOp>(x), 0.25) * pi;
}

static Expr computeLogGamma(Expr x) {
  Expr isNegative = x < 0;
  Expr y = logGammaOfPositive(where(isNegative, 1 - x, x));
  Expr sine = apply<AbsOp>(apply<SinOp>(getReflectionAngle(x, isNegative)));
  y = where(isNegative, std::log(pi) - apply<LogOp>(sine) - y, y);
  y = where(equal(apply<AbsOp>(x - 1.5), 0.5) & (x > 0.5), 0, y);
  return where(equal(apply<AbsOp>(x), HUGE_VAL), HUGE_VAL, y);
}

static Expr computeDigamma(Expr x) {
  Expr isNegative = x < 0;
  Expr positive = where(isNegative, 1 - x, x), z = positive + kLarge;
  Expr y = apply<LogOp>(z);
  y = y - 0.5 / z;
  y = y - sumBernoulli(z, [](double n) { return n; });
  for (int i = kLarge - 1; i >= 0; --i)
    y = y - 1 / (positive + i);
  Expr tangent = apply<TanOp>(getReflectionAngle(x, isNegative));
  y = where(isNegative, y - pi / tangent, y);
  Expr isPole = isWhole(x);
  return where(isPole & isNegative, kNaN, where(equal(x, 0), -HUGE_VAL, y));
}

/// Runs `step` on the numbers from `count`, an f64 scalar, down to 1.
static Exprs countDown(Expr count, Exprs state,
                       function_ref<Exprs(Expr k, ArrayRef<Expr>)> step) {
  Builder &builder = count.getBuilder();
  count = builder.create<StopGradientOp>(apply<CeilOp>(count).getValue());
  state.push_back(count);
  state = repeatWhile(count > 0, state, [&](ArrayRef<Expr> carried) {
    Exprs next = step(carried.back(), carried.drop_back());
    next.push_back(carried.back() - 1);
    return Trip{next, {}, next.back() > 0};
  });
  state.pop_back();
  return state;
}

/// The largest element where `condition` holds, or 0.
static Expr getLargest(Expr condition, Expr x) {
  return apply<MaxOp>(reduceAll(Combiner::Max, where(condition, x, 0)), 0);
}

/// Adds the first terms, and the rest by the Euler-Maclaurin formula.
static Expr computeZeta(Expr s, Expr q) {
  Builder &builder = s.getBuilder();
  Expr isPole = isWhole(q);
  isPole = isPole & (q <= 0);
  Expr isComplex = ~isWhole(s);
  isComplex = isComplex & (q < 0);
  Expr count = apply<CeilOp>(getLargest(~isPole & ~isComplex & (q < 0), -q)) +
               2 * kLarge;
  Expr z = q + count, power = apply<PowOp>(z, -s);
  Expr sum = z / (s - 1) + 0.5, factor = s / z;
  double factorial = 1;
  for (auto [i, bernoulli] : llvm::enumerate(kBernoulli)) {
    double n = double(2 * i + 2);
    factorial *= n * (n - 1);
    sum = sum + factor * (bernoulli / factorial);
    factor = factor * ((s + (n - 1)) / z);
    factor = factor * ((s + n) / z);
  }
  sum = where(equal(power, 0), 0, sum * power);
  sum = countDown(count, {sum}, [&](Expr k, ArrayRef<Expr> total) {
          Expr base = q + (k - 1);
          return Exprs{total[0] + apply<PowOp>(base, -s)};
        }).front();
  // An odd power has no one sign at a pole.
  Expr infinity = builder.splat({}, DType::F64, HUGE_VAL);
  sum = where(isPole, where(isWhole(s * 0.5), infinity, kNaN), sum);
  sum = where((isComplex & ~isPole) | (s < 1), kNaN, sum);
  return where(equal(s, 1), HUGE_VAL, sum);
}

/// For n >= 1.
static Expr computePolygamma(Expr n, Expr x) {
  Expr y = apply<ExpOp>(logGammaOfPositive(n + 1));
  y = y * computeZeta(n + 1, x);
  return where(isWhole(n * 0.5), -y, y);
}

/// `y`, an f64 function of `x`, in the type of `x` and with the given slope.
static Expr withSlope(Expr y, Expr x, function_ref<Expr()> slope) {
  return withGradient(convert(y, x.getDType()), x, [&](Expr seed) {
    return Exprs{seed * convert(slope(), x.getDType())};
  });
}

Expr build::logGamma(Expr x) {
  Expr wide = toDouble(x);
  return withSlope(computeLogGamma(wide), x,
                   [&] { return computeDigamma(wide); });
}

Expr build::digamma(Expr x) {
  return convert(computeDigamma(toDouble(x)), x.getDType());
}

Expr build::polygamma(Expr n, Expr x) {
  SmallVector<Expr> both = broadcastOperands({n, x});
  Expr order = toDouble(both[0]), at = toDouble(both[1]);
  Expr y = computePolygamma(apply<MaxOp>(order, 1), at);
  y = where(order > 0, y, computeDigamma(at));
  Expr isValid = isWhole(order);
  return withSlope(where(isValid & (order >= 0), y, kNaN), both[1],
                   [&] { return computePolygamma(order + 1, at); });
}

Expr build::zeta(Expr s, Expr q) {
  SmallVector<Expr> both = broadcastOperands({s, q});
  Expr power = toDouble(both[0]), start = toDouble(both[1]);
  return withSlope(computeZeta(power, start), both[1],
                   [&] { return -computeZeta(power + 1, start) * power; });
}

//===----------------------------------------------------------------------===//
// Incomplete integrals. Their series and continued fractions run backward from
// a depth that suits every element, so the derivatives converge with them.
//===----------------------------------------------------------------------===//

/// The depth for a largest parameter. Beyond the cap, rounding in the factor in
/// front has left few digits to converge to.
static Expr getDepth(Expr largest) {
  return apply<SqrtOp>(apply<MinOp>(largest, 1e10)) * 9 + 100;
}

Expr build::incompleteGamma(Expr shape, Expr point, bool upper) {
  SmallVector<Expr> in = toDoubles({shape, point});
  Expr isValid = in[0] > 0;
  isValid = isValid & (in[1] >= 0);
  // TensorFlow takes the integral from 0 to 0 for 0, whatever it is of.
  if (!upper)
    isValid = isValid | equal(in[1], 0);
  Expr isEnd = equal(in[1], HUGE_VAL);
  Expr isInside = isValid & ~isEnd;
  isInside = isInside & (in[1] > 0);
  Expr a = where(isInside, in[0], 1), x = where(isInside, in[1], 1);

  // The series 8.7.1 gives the lower part, and the fraction 8.9.2 the upper.
  Expr isLow = x < a + 1;
  Expr low = where(isLow, x, 0), gap = where(isLow, a + 1, x - a);
  Expr isSlow = apply<AbsOp>(x - a);
  isSlow = isSlow < a * 0.5;
  Expr zero = a.getBuilder().splat(a.getShape(), DType::F64, 0);
  Expr tail = countDown(getDepth(getLargest(isSlow, a)), {zero},
                        [&](Expr k, ArrayRef<Expr> rest) {
                          Expr top =
                              where(isLow, low * (rest[0] + 1), (a - k) * k);
                          Expr bottom = gap + (k * 2 + 1) + rest[0];
                          return Exprs{top / where(isLow, a + k, bottom)};
                        })
                  .front();
  Expr front = a * apply<LogOp>(x) - x;
  front = apply<ExpOp>(front - logGammaOfPositive(a));
  front = front * where(isLow, tail + 1, 1);
  Expr part = front / where(isLow, a, gap + 1 + tail);
  Expr y = where(upper ? ~isLow : isLow, part, 1 - part);
  y = where(isInside, y, toDouble(upper ? ~isEnd : isEnd));
  return convert(where(isValid, y, kNaN), shape.getDType());
}

Expr build::incompleteGammaSlope(Expr a, Expr x) {
  // A value of its own, since x may be computed from a.
  a = a.getBuilder().create<OpaqueOp>(broadcastOperands({a, x})[0].getValue());
  return gradient(incompleteGamma(a, x, /*upper=*/false), a).front();
}

Expr build::incompleteBeta(Expr first, Expr second, Expr point) {
  SmallVector<Expr> in = toDoubles({first, second, point});
  Expr isValid = apply<MinOp>(in[0], in[1]) > 0;
  Expr margin = apply<MinOp>(in[2], 1 - in[2]);
  isValid = isValid & (margin >= 0);
  Expr isInside = isValid & (margin > 0);
  Expr p = where(isInside, in[0], 1), q = where(isInside, in[1], 1);
  Expr at = where(isInside, in[2], 0.5);

  Expr front = p * apply<LogOp>(at);
  front = front + q * apply<Log1pOp>(-at);
  front = front + logGammaOfPositive(p + q);
  front = front - logGammaOfPositive(p);
  front = apply<ExpOp>(front - logGammaOfPositive(q));

  // The fraction 8.17.22 converges below the mean, and symmetry does the rest.
  Expr isLow = at * (p + q + 2) - 1 < p;
  Expr a = where(isLow, p, q), b = where(isLow, q, p);
  Expr x = where(isLow, at, 1 - at), sum = a + b;
  Expr one = a.getBuilder().splat(a.getShape(), DType::F64, 1);
  Expr fraction =
      countDown(getDepth(getLargest(isInside, apply<MinOp>(a, b))), {one},
                [&](Expr m, ArrayRef<Expr> rest) {
                  Expr n = a + m * 2, before = m - 1, middle = n - 1;
                  Expr even = (b - m) * m * x / middle / n;
                  Expr odd = (a + before) * x / middle;
                  odd = odd * (sum + before);
                  odd = odd / (a + before * 2);
                  return Exprs{1 - odd / (even / rest[0] + 1)};
                })
          .front();
  Expr part = front / (a * fraction);
  Expr y = where(isLow, part, 1 - part);
  y = where(isInside, y, toDouble(in[2] > 0.5));
  return convert(where(isValid, y, kNaN), first.getDType());
}
