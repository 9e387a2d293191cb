//===- DataSizes.h - Sizes that may depend on data ------------------------===//
//
// `Builder::getDims` insists on knowing a whole tensor. These take each element
// on its own, and leave to run time those that only data tells.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_BUILDER_DATASIZES_H
#define KILN_BUILDER_DATASIZES_H

#include "kiln/Builder/Ops.h"

namespace kiln::build {

/// The elements of an integer tensor, which `what` names, as i64 scalars. One
/// that is known stays so beside others that are not.
SmallVector<Expr> listElements(Expr x, const Twine &what);

/// An integer scalar as a formula, if it follows from sizes, loop counters and
/// inputs that have a sample.
std::optional<Dim> findFormula(Expr scalar);
std::optional<Shape> findFormulas(Expr x);

/// That formula, or else new symbols.
Dim toInteger(Expr scalar);

/// The same for sizes, which `what` names, and which must not be negative.
Dim toSize(Expr scalar, const Twine &what);
Shape toSizes(Expr x, const Twine &what);

/// The size of the shortest axis that has all of `indices`.
Dim countPositions(Expr indices);

/// The i64 positions at which a bool vector is true.
Expr findTrue(Expr mask);

} // namespace kiln::build

#endif // KILN_BUILDER_DATASIZES_H
