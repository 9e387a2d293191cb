//===- ShapeOperands.h - Ops whose shapes are tensors ---------------------===//
//
// Each element of such an operand is a formula where it can be, and is else
// read at run time, with the same meaning.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_BUILDER_SHAPEOPERANDS_H
#define KILN_BUILDER_SHAPEOPERANDS_H

#include "kiln/Builder/Ops.h"

namespace kiln::build {

/// One of `sizes` may be -1. With `copiesZeros`, 0 is the size that `x` has on
/// that axis.
Expr reshapeTo(Expr x, Expr sizes, bool copiesZeros);

/// Broadcasts `x` with a tensor whose shape is `sizes`.
Expr expandTo(Expr x, Expr sizes);

/// `slice`, by i64 scalars.
Expr sliceBy(Expr x, int64_t axis, Expr start, Expr end, Expr step);

} // namespace kiln::build

#endif // KILN_BUILDER_SHAPEOPERANDS_H
