//===- ErrorFunctions.cpp - Error functions and Bessel functions ----------===//
//
// The polynomials are fitted in the compiler, to values in long double.
//
//===----------------------------------------------------------------------===//

#include "kiln/Builder/Bits.h"
#include "kiln/Builder/ControlFlow.h"
#include "kiln/Builder/Special.h"

#include <cmath>
#include <numbers>

using namespace kiln;
using namespace kiln::build;
using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

using Wide = long double;
static constexpr Wide kPi = std::numbers::pi_v<Wide>;

/// Interpolates `function` on [-1, 1] at `count` Chebyshev nodes, and evaluates
/// that at `t` by Clenshaw's recurrence.
static Expr interpolate(Expr t, int count, function_ref<Wide(Wide)> function) {
  SmallVector<Wide> terms(count);
  for (int node : llvm::seq(count)) {
    Wide angle = kPi * (node + 0.5L) / count;
    Wide value = function(std::cos(angle));
    for (int k : llvm::seq(count))
      terms[k] += value * std::cos(k * angle) * 2 / count;
  }
  Expr twice = t * 2;
  Expr earlier = t.getBuilder().splat({}, t.getDType(), double(terms.back()));
  Expr last = twice * earlier + double(terms[count - 2]);
  for (int k = count - 3; k > 0; --k)
    earlier = std::exchange(last, twice * last - earlier + double(terms[k]));
  return t * last - earlier + double(terms[0] / 2);
}

//===----------------------------------------------------------------------===//
// Error functions
//===----------------------------------------------------------------------===//

/// Where erfc underflows.
static double getErfcLimit(DType type) { return type == DType::F64 ? 28 : 11; }

/// erfc(z) * exp(z^2), for z from 0 to the limit.
static Expr scaledErfc(Expr z) {
  // With z + 3 taken out, this is nearly flat in z / (z + 3).
  double limit = getErfcLimit(z.getDType()), slope = 2 * (limit + 3) / limit;
  Expr inverse = 1 / (z + 3);
  return inverse *
         interpolate(z * inverse * slope - 1,
                     z.getDType() == DType::F64 ? 24 : 11, [&](Wide t) {
                       Wide at = 3 * (t + 1) / (slope - t - 1);
                       return std::erfc(at) * std::exp(at * at) * (at + 3);
                     });
}

static constexpr llvm::StringLiteral kErfcAttr = "kiln.erfc";

Expr build::erfc(Expr x) {
  DType type = x.getDType();
  Expr wide = convert(x, std::max(type, DType::F32));
  Expr z = apply<MinOp>(apply<AbsOp>(wide), getErfcLimit(wide.getDType()));
  // A rounded z^2 would cost many digits, but that of a short number is exact.
  Expr head = apply<RoundOp>(z * 64) * (1.0 / 64);
  Expr rest = head - z;
  Expr tail = scaledErfc(z);
  tail = tail * apply<ExpOp>(rest * (head + z));
  tail = tail * apply<ExpOp>(-head * head);
  Expr y = where(equal(z, 0), 1, tail);
  y = where(wide < 0, 2 - y, y);
  y = withGradient(convert(y, type), x, [&](Expr seed) {
    Expr slope = apply<ExpOp>(-wide * wide) * (-2 * inv_sqrtpi);
    return Exprs{seed * convert(slope, type)};
  });
  y.getValue().getDefiningOp()->setAttr(
      kErfcAttr, mlir::UnitAttr::get(y.getValue().getContext()));
  return y;
}

Expr build::matchErfc(Expr y) {
  auto op = y.getValue().getDefiningOp<CustomGradientOp>();
  return op && op->hasAttr(kErfcAttr)
             ? Expr(y.getBuilder(), op.getInputs().front())
             : Expr();
}

/// The z >= 0 with `erf(z) = inner` and `erfc(z) = outer`. Whichever of the two
/// is the smaller decides, since it has the more digits.
static Expr invertErf(Expr inner, Expr outer, DType precision) {
  // Abramowitz and Stegun's 26.2.23 gives three digits.
  Expr logOuter = apply<LogOp>(outer);
  Expr t = apply<SqrtOp>((logOuter - std::numbers::ln2) * -2);
  Expr top = (t * 0.010328 + 0.802853) * t + 2.515517;
  Expr bottom = ((t * 0.001308 + 0.189269) * t + 1.432788) * t + 1;
  Expr z = (t - top / bottom) * (1 / sqrt2);
  z = where(inner < 0.02, inner * (0.5 / inv_sqrtpi), z);
  // Each of Halley's steps triples the digits.
  for (int step = 0; step < (precision == DType::F64 ? 2 : 1); ++step) {
    Expr square = z * z;
    Expr near = (inner - apply<ErfOp>(z)) * apply<ExpOp>(square);
    Expr far = scaledErfc(z) - apply<ExpOp>(logOuter + square);
    Expr newton = where(inner < 0.5, near, far) * (0.5 / inv_sqrtpi);
    z = z + newton / (1 - z * newton);
  }
  return where(equal(outer, 0), HUGE_VAL, z);
}

/// `scale * z` as a function of `x`, where erf(z) is `rate * x` and a constant.
static Expr withInverseSlope(Expr x, Expr z, double scale, double rate) {
  DType type = x.getDType();
  return withGradient(convert(z * scale, type), x, [&](Expr seed) {
    Expr slope = apply<ExpOp>(z * z) * (scale * rate * 0.5 / inv_sqrtpi);
    return Exprs{seed * convert(slope, type)};
  });
}

Expr build::inverseErf(Expr y) {
  Expr wide = convert(y, DType::F64), inner = apply<AbsOp>(wide);
  Expr z = invertErf(inner, 1 - inner, y.getDType());
  return withInverseSlope(y, where(hasSignBit(wide), -z, z), 1, 1);
}

Expr build::inverseNormal(Expr p) {
  Expr twice = convert(p, DType::F64) * 2;
  Expr outer = apply<MinOp>(twice, 2 - twice);
  Expr z = invertErf(1 - outer, outer, p.getDType());
  return withInverseSlope(p, where(twice < 1, -z, z), sqrt2, 2);
}

//===----------------------------------------------------------------------===//
// Bessel functions
//===----------------------------------------------------------------------===//

/// The mean of exp(x * (cos(a) - 1)) * cos(order * a) over a period, which
/// evenly spaced samples converge to at a geometric rate.
static Wide integrateBessel(int order, Wide x) {
  int count = 32 + int(8 * std::sqrt(x));
  Wide sum = 0;
  for (int i : llvm::seq(count)) {
    Wide angle = kPi * (i + 0.5L) / count, sine = std::sin(angle / 2);
    sum += std::exp(-2 * x * sine * sine) * std::cos(order * angle);
  }
  return sum / count;
}

static Expr approximateBessel(int order, Expr x, DType precision) {
  constexpr double kSplit = 8;
  bool isDouble = precision == DType::F64;
  Expr z = apply<AbsOp>(x);
  Expr near =
      interpolate(apply<MinOp>(z, kSplit) * (2 / kSplit) - 1,
                  isDouble ? 31 : 20, [&](Wide t) {
                    Wide at = (t + 1) * kSplit / 2;
                    return integrateBessel(order, at) / (order ? at : 1);
                  });
  Expr large = apply<MaxOp>(z, kSplit);
  Expr far =
      interpolate(2 * kSplit / large - 1, isDouble ? 26 : 9, [&](Wide t) {
        Wide at = 2 * kSplit / (t + 1);
        return integrateBessel(order, at) * std::sqrt(at);
      });
  far = far / apply<SqrtOp>(large);
  if (order == 1) {
    near = near * x;
    far = where(x < 0, -far, far);
  }
  return where(z < kSplit, near, far);
}

/// The Bessel function, times exp(-|x|) if `isScaled`.
static Expr createBessel(int order, Expr x, bool isScaled) {
  DType type = x.getDType();
  Expr wide = convert(x, DType::F64);
  auto evaluate = [&](int which) {
    Expr y = approximateBessel(which, wide, type);
    if (isScaled)
      return y;
    // In two halves, which overflow only if the result does.
    Expr half = apply<ExpOp>(apply<AbsOp>(wide) * 0.5);
    return y * half * half;
  };
  Expr y = evaluate(order);
  return withGradient(convert(y, type), x, [&](Expr seed) {
    Expr slope = evaluate(1 - order), isZero = equal(wide, 0);
    if (order == 1)
      slope = slope - where(isZero, 0.5, y / where(isZero, 1, wide));
    if (isScaled)
      slope = slope - where(isZero, 0, where(wide < 0, -y, y));
    return Exprs{seed * convert(slope, type)};
  });
}

Expr build::scaledBesselI(int order, Expr x) {
  return createBessel(order, x, true);
}

Expr build::besselI(int order, Expr x) { return createBessel(order, x, false); }
