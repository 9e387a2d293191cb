//===- Limit.h - The checks that sizes do not overflow --------------------===//

#ifndef KILN_DIALECTS_SCHED_IR_LIMIT_H
#define KILN_DIALECTS_SCHED_IR_LIMIT_H

#include "llvm/ADT/StringRef.h"

namespace kiln::sched {

/// Marks a `kiln.require` that fails with KILN_OUT_OF_MEMORY, as any other call
/// that is too large does.
inline constexpr llvm::StringLiteral kLimitAttr = "sched.limit";

} // namespace kiln::sched

#endif // KILN_DIALECTS_SCHED_IR_LIMIT_H
