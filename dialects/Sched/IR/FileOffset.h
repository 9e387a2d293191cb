//===- FileOffset.h - Constants that are not in the object ----------------===//

#ifndef KILN_DIALECTS_SCHED_IR_FILEOFFSET_H
#define KILN_DIALECTS_SCHED_IR_FILEOFFSET_H

#include "llvm/ADT/StringRef.h"

namespace kiln::sched {

/// On each `sched.constant` of the host, in a model that has a weights file:
/// where in that file its bytes start. The store then no longer has them.
inline constexpr llvm::StringLiteral kFileOffsetAttr = "sched.file_offset";

} // namespace kiln::sched

#endif // KILN_DIALECTS_SCHED_IR_FILEOFFSET_H
