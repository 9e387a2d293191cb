//===- Rounding.h - Conversions that need not be exact --------------------===//

#ifndef KILN_DIALECTS_KILN_IR_ROUNDING_H
#define KILN_DIALECTS_KILN_IR_ROUNDING_H

#include "llvm/ADT/StringRef.h"

namespace kiln {

/// Marks a `convert` from f32 that may give zero for a subnormal f32, as x86's
/// instruction for bf16 does. A model's own casts never have it.
inline constexpr llvm::StringLiteral kMayFlushAttr = "may_flush";

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_ROUNDING_H
