//===- Bits.h - The bits of numbers ---------------------------------------===//
//
// No op of the dialect reinterprets a float, so these use exact arithmetic. A
// NaN keeps neither its sign nor its payload.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_BUILDER_BITS_H
#define KILN_BUILDER_BITS_H

#include "kiln/Builder/Ops.h"

namespace kiln::build {

/// The bits of a float type's significand, less the leading one.
int64_t getFractionWidth(DType type);

/// Whether a float is negative, or -0.
Expr hasSignBit(Expr x);

/// The bits of each element, in the low end of a u64; and the inverse.
Expr toBits(Expr x);
Expr fromBits(Expr bits, DType type);

/// Reinterprets little-endian bytes. A narrower type adds a last axis, and a
/// wider one takes it away.
Expr bitcast(Expr x, DType type);

} // namespace kiln::build

#endif // KILN_BUILDER_BITS_H
