//===- Markup.h - A model's names as text in DOT --------------------------===//

#ifndef KILN_LIB_INSPECT_MARKUP_H
#define KILN_LIB_INSPECT_MARKUP_H

#include "kiln/Support/LLVM.h"

#include <string>

namespace kiln::inspect {

/// Escapes what cannot be printed, and drops the middle of what is too long.
std::string shorten(StringRef raw, size_t limit);

/// Text within a label of markup, where a backslash is special too.
std::string toMarkup(StringRef raw, size_t limit = 48);

/// A row of a label's table.
std::string toRow(StringRef raw, bool isBold);

/// The value of the attribute `tooltip`, with its quotes.
std::string toTooltip(ArrayRef<std::string> lines);

} // namespace kiln::inspect

#endif // KILN_LIB_INSPECT_MARKUP_H
