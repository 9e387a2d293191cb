//===- Complexity.h - How large a formula has grown -----------------------===//
//
// Arithmetic on `Dim` wraps, and a product of sums multiplies their lengths. So
// whatever takes sizes from a model measures them before it multiplies.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_SHAPE_COMPLEXITY_H
#define KILN_SHAPE_COMPLEXITY_H

#include "kiln/Shape/Dim.h"

namespace kiln {

/// The sum of the magnitudes of the coefficients, which saturates. That of a
/// product is at most the product of these.
int64_t getMagnitude(Dim size);

/// The terms of `size`, with the constant one. Zero has one too.
int64_t countTerms(Dim size);

/// The atoms at any depth, each as often as it is written.
int64_t countAtoms(Dim size);

/// A formula with more is too long to compute with.
inline constexpr int64_t kMaxAtoms = 300;

inline bool isUnwieldy(Dim size) { return countAtoms(size) > kMaxAtoms; }

/// Whether computing `size` may wrap, for symbols in these ranges.
bool mayOverflow(Dim size, Dim::SymbolRanges ranges);

} // namespace kiln

#endif // KILN_SHAPE_COMPLEXITY_H
