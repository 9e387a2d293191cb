//===- Refusal.h - A gradient that cannot be taken ------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_REFUSAL_H
#define KILN_DIALECTS_KILN_IR_REFUSAL_H

#include "llvm/ADT/StringRef.h"

namespace kiln {

/// On a `kiln.custom_gradient`: why differentiating through it is an error.
inline constexpr llvm::StringLiteral kRefusalAttr = "kiln.refusal";

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_REFUSAL_H
