//===- Sums.h - Long sums of sizes ----------------------------------------===//

#ifndef KILN_LIB_INSPECT_SUMS_H
#define KILN_LIB_INSPECT_SUMS_H

#include "kiln/Shape/Dim.h"

namespace kiln::inspect {

/// Adding one at a time would keep every partial sum, and a graph may have a
/// symbol for each of its layers.
inline Dim addUp(ArrayRef<Dim> parts) {
  SmallVector<DimTerm, 2> terms;
  uint64_t constant = 0;
  for (Dim part : parts) {
    llvm::append_range(terms, part.getTerms());
    constant += part.getConstantTerm();
  }
  return Dim::fromTerms(std::move(terms), int64_t(constant));
}

} // namespace kiln::inspect

#endif // KILN_LIB_INSPECT_SUMS_H
