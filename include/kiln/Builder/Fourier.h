//===- Fourier.h - The discrete Fourier transform -------------------------===//

#ifndef KILN_BUILDER_FOURIER_H
#define KILN_BUILDER_FOURIER_H

#include "kiln/Builder/Ops.h"

namespace kiln::build {

/// Transforms the last axis of `x`, which is not empty. The axis before it has
/// the real parts and, unless its size is 1, the imaginary parts; that of the
/// result has both. The inverse divides by the length.
Expr fourierTransform(Expr x, bool inverse);

} // namespace kiln::build

#endif // KILN_BUILDER_FOURIER_H
