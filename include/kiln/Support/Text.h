//===- Text.h - Names in messages -----------------------------------------===//

#ifndef KILN_SUPPORT_TEXT_H
#define KILN_SUPPORT_TEXT_H

#include "kiln/Support/LLVM.h"

#include <string>

namespace kiln {

/// Spells control characters and invalid UTF-8 as "\n" or "\xFF", so that a
/// name from a file cannot break a line or drive a terminal.
std::string escapeUnprintable(StringRef text);

/// A name or path for a message: escaped, and in single quotes.
std::string quote(StringRef name);

/// "'a', 'b', 'c'", cut short if there are many, or "none".
std::string quoteAll(ArrayRef<std::string> names);

/// The candidate that `name` is most likely a misspelling of, or "".
StringRef findClosest(StringRef name, ArrayRef<std::string> candidates);

} // namespace kiln

#endif // KILN_SUPPORT_TEXT_H
