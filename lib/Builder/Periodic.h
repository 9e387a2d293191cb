//===- Periodic.h - Sizes that grow in a repeating pattern ----------------===//
//
// A sum of nested divisions of one symbol by constants gains the same amount
// each time the symbol advances by some period. Strides, windows and padding to
// a multiple all give such sizes, and one period tells all about them.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_BUILDER_PERIODIC_H
#define KILN_LIB_BUILDER_PERIODIC_H

#include "kiln/Shape/Dim.h"

namespace kiln::build {

/// Whether `size` is periodic, and not negative in its symbol's range.
bool isPeriodicAndNonNegative(Dim size, Dim::SymbolRanges ranges);

/// `size` as `k * floordiv(symbol + b, c) + m` if it can be, and else
/// unchanged.
Dim toSingleDivision(Dim size);

} // namespace kiln::build

#endif // KILN_LIB_BUILDER_PERIODIC_H
