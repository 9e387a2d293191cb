//===- Nesting.h - Guarding parsers that recurse --------------------------===//

#ifndef KILN_SUPPORT_NESTING_H
#define KILN_SUPPORT_NESTING_H

#include "kiln/Support/LLVM.h"

namespace llvm::json {
class Value;
} // namespace llvm::json

namespace kiln {

/// JSON or MLIR text, less its strings and comments.
std::string getSyntax(StringRef text);

/// Whether the brackets of that nest past `limits::kSyntaxDepth`.
bool nestsTooDeep(StringRef syntax);

/// As `json::parse`, which would run out of stack on such text.
Expected<llvm::json::Value> parseJSON(StringRef text);

} // namespace kiln

#endif // KILN_SUPPORT_NESTING_H
