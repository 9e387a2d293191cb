//===- Special.h - Special functions --------------------------------------===//
//
// Each is made of primitives and gives its operands' float type. All but `erfc`
// compute in f64. Outside its domain a function is NaN.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_BUILDER_SPECIAL_H
#define KILN_BUILDER_SPECIAL_H

#include "kiln/Builder/Ops.h"

namespace kiln::build {

/// 1 - erf(x), with its relative accuracy in the tail.
Expr erfc(Expr x);
/// The x of `erfc(x)`, or null.
Expr matchErfc(Expr y);

/// The inverses of erf and of the normal distribution function.
Expr inverseErf(Expr y);
Expr inverseNormal(Expr p);

/// exp(-|x|) times the modified Bessel function I of `order` 0 or 1.
Expr scaledBesselI(int order, Expr x);
Expr besselI(int order, Expr x);

/// log |Γ(x)|, its derivative, and the `n`th derivative of that.
Expr logGamma(Expr x);
Expr digamma(Expr x);
Expr polygamma(Expr n, Expr x);

/// Hurwitz's sum of (q + k)^-s. It has no gradient by `s`.
Expr zeta(Expr s, Expr q);

/// The regularized incomplete gamma function, from 0 to x or from x on.
Expr incompleteGamma(Expr a, Expr x, bool upper);
/// The derivative of the lower one by `a`.
Expr incompleteGammaSlope(Expr a, Expr x);
/// The regularized incomplete beta function.
Expr incompleteBeta(Expr a, Expr b, Expr x);

} // namespace kiln::build

#endif // KILN_BUILDER_SPECIAL_H
