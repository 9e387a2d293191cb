//===- Distributions.h - Random numbers with parameters -------------------===//
//
// The parameters are f64 tensors of one shape, and so is each result. It is NaN
// where they are out of range. Keys are those of Random.h.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_BUILDER_DISTRIBUTIONS_H
#define KILN_BUILDER_DISTRIBUTIONS_H

#include "kiln/Builder/Ops.h"

namespace kiln::build {

/// Of scale 1. The gradient by `alpha` keeps the sample at its quantile.
Expr randomGamma(Expr key, Expr alpha);
/// That gradient, for a `sample`.
Expr getGammaSampleSlope(Expr alpha, Expr sample);

Expr randomPoisson(Expr key, Expr rate);
Expr randomBinomial(Expr key, Expr count, Expr probability);

/// The part of the standard normal distribution from `low` to `high`.
Expr randomNormalBetween(Expr key, Expr low, Expr high);

/// For each of `points`, which are [row, sample] and uniform in [0, 1), an i64
/// class drawn by that row of `logits`. One that is not finite is never drawn.
Expr pickClasses(Expr logits, Expr points);

} // namespace kiln::build

#endif // KILN_BUILDER_DISTRIBUTIONS_H
