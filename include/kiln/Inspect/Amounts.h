//===- Amounts.h - Numbers and lists, for people to read ------------------===//

#ifndef KILN_INSPECT_AMOUNTS_H
#define KILN_INSPECT_AMOUNTS_H

#include "kiln/Shape/Dim.h"
#include "kiln/Support/DType.h"

#include <map>

namespace kiln::inspect {

/// Three significant digits: "25.5M".
std::string abbreviate(double count);

/// A formula with such coefficients: "8.18G*batch + 512".
std::string abbreviate(Dim count);

/// "97.4 MiB".
std::string describeBytes(double bytes);

/// "1 node", "2 nodes".
std::string countOf(int64_t count, StringRef noun);

/// "float32[batch, 3]".
std::string describeType(DType type, ArrayRef<Dim> shape);

using Counts = std::map<std::string, int64_t>;

/// "53 Conv, 49 Relu", the most frequent first, and at most `limit` of them.
std::string describeCounts(const Counts &counts, size_t limit = SIZE_MAX);

} // namespace kiln::inspect

#endif // KILN_INSPECT_AMOUNTS_H
