//===- Nesting.h - Guarding parsers that recurse --------------------------===//

#ifndef KILN_SUPPORT_NESTING_H
#define KILN_SUPPORT_NESTING_H

#include "kiln/Support/LLVM.h"

namespace llvm::json {
class Value;
} // namespace llvm::json

namespace kiln {

/// Whether the brackets of JSON or MLIR text nest past `limits::kSyntaxDepth`.
/// Those in strings and comments do not count.
bool nestsTooDeep(StringRef text);

/// As `json::parse`, which would run out of stack on such text.
Expected<llvm::json::Value> parseJSON(StringRef text);

} // namespace kiln

#endif // KILN_SUPPORT_NESTING_H
