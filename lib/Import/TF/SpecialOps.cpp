//===- SpecialOps.cpp - Special functions ---------------------------------===//

#include "Node.h"
#include "kiln/Builder/Distributions.h"
#include "kiln/Builder/Special.h"

namespace kiln::tf {

/// Defines an op of floats, which `result` finds in `x`.
#define KILN_SPECIAL(Name, count, result)                                      \
  TF_IMPORTER(Name) {                                                          \
    SmallVector<Expr> x = getFloats(node, count);                              \
    return result;                                                             \
  }

static SmallVector<Expr> getFloats(Node &node, int64_t count) {
  SmallVector<Expr> inputs;
  for (int64_t index : llvm::seq(count)) {
    inputs.push_back(node.input(index));
    if (!isFloat(inputs.back().getDType()))
      fail("the operands must be floats, not ", inputs.back().getDType());
  }
  return inputs;
}

KILN_SPECIAL(Erfc, 1, erfc(x[0]))
KILN_SPECIAL(Erfinv, 1, inverseErf(x[0]))
KILN_SPECIAL(Ndtri, 1, inverseNormal(x[0]))
KILN_SPECIAL(BesselI0, 1, besselI(0, x[0]))
KILN_SPECIAL(BesselI1, 1, besselI(1, x[0]))
KILN_SPECIAL(BesselI0e, 1, scaledBesselI(0, x[0]))
KILN_SPECIAL(BesselI1e, 1, scaledBesselI(1, x[0]))
KILN_SPECIAL(Lgamma, 1, logGamma(x[0]))
KILN_SPECIAL(Digamma, 1, digamma(x[0]))
KILN_SPECIAL(Polygamma, 2, polygamma(x[0], x[1]))
KILN_SPECIAL(Zeta, 2, zeta(x[0], x[1]))
KILN_SPECIAL(Igamma, 2, incompleteGamma(x[0], x[1], /*upper=*/false))
KILN_SPECIAL(Igammac, 2, incompleteGamma(x[0], x[1], /*upper=*/true))
KILN_SPECIAL(IgammaGradA, 2, incompleteGammaSlope(x[0], x[1]))
KILN_SPECIAL(Betainc, 3, incompleteBeta(x[0], x[1], x[2]))
KILN_SPECIAL(RandomGammaGrad, 2,
             convert(getGammaSampleSlope(convert(x[0], DType::F64),
                                         convert(x[1], DType::F64)),
                     x[0].getDType()))

} // namespace kiln::tf
