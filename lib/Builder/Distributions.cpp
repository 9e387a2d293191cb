//===- Distributions.cpp - Random numbers with parameters -----------------===//

#include "kiln/Builder/Distributions.h"

#include "kiln/Builder/Arrays.h"
#include "kiln/Builder/ControlFlow.h"
#include "kiln/Builder/Random.h"
#include "kiln/Builder/Special.h"

#include <cfloat>
#include <cmath>
#include <numbers>

using namespace kiln;
using namespace kiln::build;

static constexpr double kNaN = NAN;

static Expr hold(Expr x) {
  return x.getBuilder().create<StopGradientOp>(x.getValue());
}

/// In (0, 1), and shaped `like`.
static Expr drawOpen(Expr key, Operand stream, Expr like) {
  return apply<MaxOp>(
      randomUniform(deriveKey(key, stream), like.getShape(), DType::F64),
      0x1p-54);
}

static Expr isAnyTrue(Expr mask) { return reduceAll(Combiner::Max, mask); }

Expr build::getGammaSampleSlope(Expr alpha, Expr sample) {
  Expr exponent = (alpha - 1) * apply<LogOp>(sample) - sample;
  Expr density = apply<ExpOp>(exponent - logGamma(alpha));
  return where(equal(sample, 0), 0,
               -incompleteGammaSlope(alpha, sample) / density);
}

/// Marsaglia and Tsang's method (2000), which rejects less than one in twenty.
Expr build::randomGamma(Expr key, Expr alpha) {
  Builder &builder = key.getBuilder();
  Expr isValid = alpha > 0;
  isValid = isValid & (alpha < HUGE_VAL);
  Expr a = where(isValid, hold(alpha), 1), isSmall = a < 1;
  Expr d = where(isSmall, a + 1, a) - 1.0 / 3, c = 1 / apply<SqrtOp>(d * 9);
  Expr missing = builder.splat(a.getShape(), DType::F64, 0);
  Exprs last = repeatWhile(
      builder.splat({}, DType::Bool, 1), {missing, builder.size(1)},
      [&](ArrayRef<Expr> carried) {
        Expr trip = deriveKey(key, carried[1]);
        Expr x = randomNormal(deriveKey(trip, 0), a.getShape(), DType::F64);
        Expr root = c * x + 1, v = root * root * root;
        Expr bound = 1 - v;
        bound = (bound + apply<LogOp>(v)) * d;
        bound = bound + x * x * 0.5;
        Expr isAccepted = apply<LogOp>(drawOpen(trip, 1, a)) < bound;
        Expr found = where(isAccepted & equal(carried[0], 0), v, carried[0]);
        return Trip{{found, carried[1] + 1}, {}, isAnyTrue(equal(found, 0))};
      });
  Expr u = drawOpen(key, 0, a), sample = last[0] * d;
  sample = where(isSmall, sample * apply<PowOp>(u, 1 / a), sample);
  sample = where(isValid, sample, kNaN);
  return withGradient(sample, alpha, [&](Expr seed) {
    return Exprs{seed * getGammaSampleSlope(alpha, sample)};
  });
}

/// Inverts a distribution of counts by adding up its masses, from where they
/// start to matter. `ratio(k)` is the mass at k + 1 over that at k.
static Expr drawCount(Expr key, Expr mean, function_ref<Expr(Expr)> logMass,
                      function_ref<Expr(Expr)> ratio) {
  // No variance here is above the mean.
  Expr reach = apply<SqrtOp>(mean) * 9 + 30;
  Expr first = apply<MaxOp>(apply<FloorOp>(mean - reach), 0);
  Expr mass = apply<ExpOp>(logMass(first)), limit = mean + reach;
  Expr left = drawOpen(key, 0, mean) - mass;
  auto goesOn = [&](Expr k, Expr rest, Expr last) {
    Expr isShort = apply<MinOp>(rest, last) > 0;
    return isShort & (k < limit);
  };
  return repeatWhile(isAnyTrue(goesOn(first, left, mass)), {first, left, mass},
                     [&](ArrayRef<Expr> at) {
                       Expr next = at[2] * ratio(at[0]), rest = at[1] - next;
                       Expr moves = goesOn(at[0], at[1], next);
                       Expr k = at[0] + convert(moves, DType::F64);
                       return Trip{{k, rest, next},
                                   {},
                                   isAnyTrue(goesOn(k, rest, next))};
                     })
      .front();
}

/// Beyond this, `drawCount` takes a million trips.
static constexpr double kLargestMean = 1e10;

static void checkMean(Expr mean) {
  mean.getBuilder().check(
      ~isAnyTrue(mean > kLargestMean),
      Message("cannot draw counts whose mean is above 10^10"));
}

Expr build::randomPoisson(Expr key, Expr rate) {
  Expr mean = where(rate > 0, hold(rate), 1);
  checkMean(mean);
  Expr count = drawCount(
      key, mean,
      [&](Expr k) {
        Expr power = k * apply<LogOp>(mean) - mean;
        return power - logGamma(k + 1);
      },
      [&](Expr k) { return mean / (k + 1); });
  count = where(rate > 0, count, 0);
  return where(rate >= 0, count, kNaN);
}

Expr build::randomBinomial(Expr key, Expr count, Expr probability) {
  Expr n = hold(count), chance = hold(probability);
  // Counts whichever outcome is the rarer.
  Expr rarer = apply<MinOp>(chance, 1 - chance);
  Expr least = apply<MinOp>(rarer, n), p = where(least > 0, rarer, 0.5);
  Expr trials = where(least > 0, n, 0), mean = trials * p;
  checkMean(mean);
  Expr odds = p / (1 - p);
  Expr hits = drawCount(
      key, mean,
      [&](Expr k) {
        Expr sum = logGamma(trials + 1);
        sum = sum - logGamma(k + 1);
        sum = sum - logGamma(trials - k + 1);
        sum = sum + k * apply<LogOp>(odds);
        return sum + trials * apply<Log1pOp>(-p);
      },
      [&](Expr k) {
        Expr ways = trials - k;
        return ways / (k + 1) * odds;
      });
  Expr others = n - hits;
  hits = where(chance > 0.5, others, hits);
  return where(least >= 0, hits, kNaN);
}

Expr build::randomNormalBetween(Expr key, Expr low, Expr high) {
  // The distribution function has its digits in the lower tail.
  Expr isMirrored = low > 0;
  auto getShare = [&](Expr end, Expr opposite) {
    // An infinite end would give the gradient 0 * inf.
    end = clamp(where(isMirrored, -opposite, end), -40, 40);
    return erfc(end * -(1 / std::numbers::sqrt2)) * 0.5;
  };
  Expr first = getShare(low, high), last = getShare(high, low);
  Expr u = drawOpen(key, 0, low);
  Expr x =
      inverseNormal(clamp(first + u * (last - first), DBL_MIN, 1 - 0x1p-53));
  x = clamp(where(isMirrored, -x, x), low, high);
  return where(low < high, x, kNaN);
}

Expr build::pickClasses(Expr logits, Expr points) {
  expectRank(logits, 2, "the logits");
  logits.getBuilder().requireAtMost(1, logits.getDim(1),
                                    Message("there are no classes"));
  logits = convert(logits, DType::F64);
  logits = where(apply<AbsOp>(logits) < HUGE_VAL, logits, -HUGE_VAL);
  Expr weights = apply<ExpOp>(logits - reduce(Combiner::Max, logits, 1, true));
  Expr totals = cumulate(Combiner::Add, weights, 1, false, false);
  points = points * take(totals, 1, totals.getDim(1) - 1, 1);
  return searchSorted(totals, points, /*upper=*/true);
}
