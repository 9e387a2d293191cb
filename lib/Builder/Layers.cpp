//===- Layers.cpp - Activations and norms that frameworks share -----------===//

#include "kiln/Builder/Layers.h"

#include "kiln/Builder/ControlFlow.h"
#include "kiln/Builder/Ops.h"
#include "kiln/Builder/Windows.h"

#include <cmath>

using namespace kiln;
using namespace kiln::build;

Expr build::rectify(Expr x, Expr negative) { return where(x > 0, x, negative); }

/// An overflow on the side not chosen would make the gradient NaN.
Expr build::exponentialUnit(Expr x, double height, double width) {
  return rectify(x, apply<Expm1Op>(where(x > 0, 0, x) / width) * height);
}

/// With `max` and `abs` instead of `where`, the slope at 0 would be wrong.
Expr build::softplus(Expr x) {
  Expr isPositive = x > 0;
  Expr tail = apply<Log1pOp>(apply<ExpOp>(where(isPositive, -x, x)));
  return where(isPositive, x, 0) + tail;
}

Expr build::softsign(Expr x) { return x / (apply<AbsOp>(x) + 1); }

/// log(exp(a) + exp(b)). An infinite result has no gradient, rather than NaN.
static Expr addLogarithms(Expr a, Expr b) {
  Expr high = apply<MaxOp>(a, b), low = apply<MinOp>(a, b);
  Expr isFinite = apply<AbsOp>(high) < HUGE_VAL;
  return high +
         apply<Log1pOp>(apply<ExpOp>(where(isFinite, low - high, -HUGE_VAL)));
}

Expr build::cumulateLogSumExp(Expr x, int64_t axis, bool exclusive,
                              bool reversed) {
  Builder &builder = x.getBuilder();
  x = moveAxis(x, axis, 0);
  Expr start =
      builder.splat(x.getShape().drop_front(), x.getDType(), -HUGE_VAL);
  Exprs results = scan(builder, x.getDim(0), start, x,
                       [&](ArrayRef<Expr> total, ArrayRef<Expr> row) {
                         Expr next = addLogarithms(total[0], row[0]);
                         return Trip{{next}, {exclusive ? total[0] : next}};
                       },
                       {.reverse = reversed});
  return moveAxis(results.back(), 0, axis);
}

Expr build::variance(Expr x, ArrayRef<int64_t> axes, bool keepDims) {
  Expr centered = x - mean(x, axes, /*keepDims=*/true);
  return mean(centered * centered, axes, keepDims);
}

Expr build::localResponseNorm(Expr x, int64_t size, double alpha, double bias,
                              double beta) {
  // A pool over the channels, with the pixels in the place of its channels.
  WindowOptions options;
  options.low = {(size - 1) / 2};
  options.high = {size / 2};
  Expr sums =
      pool(Combiner::Add, mergeAxes(x * x, 2, x.getRank() - 2), size, options);
  return x / apply<PowOp>(view(sums, x.getShape()) * alpha + bias, beta);
}
