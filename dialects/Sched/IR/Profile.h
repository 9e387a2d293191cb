//===- Profile.h - What a profile says of launches and copies -------------===//

#ifndef KILN_DIALECTS_SCHED_IR_PROFILE_H
#define KILN_DIALECTS_SCHED_IR_PROFILE_H

#include "llvm/ADT/StringRef.h"

namespace kiln::sched {

/// In a kernel's name, goes between its kind and number and its node.
inline constexpr llvm::StringLiteral kNodeSeparator = "__";

inline llvm::StringRef dropNode(llvm::StringRef kernelName) {
  return kernelName.split(kNodeSeparator).first;
}

/// On each launch of a fusion: the names of its source nodes, and the sizes
/// that give its floating-point operations and the bytes it reads and writes.
inline constexpr llvm::StringLiteral kNodesAttr = "sched.nodes";
inline constexpr llvm::StringLiteral kFlopsAttr = "sched.flops";
inline constexpr llvm::StringLiteral kBytesAttr = "sched.bytes";

/// Marks a launch that does a further piece of the fusion before it.
inline constexpr llvm::StringLiteral kContinuesAttr = "sched.continues";

/// The row of the profile that a launch, copy or call is timed in. Neighbours
/// with one row are timed together.
inline constexpr llvm::StringLiteral kRowAttr = "sched.row";

} // namespace kiln::sched

#endif // KILN_DIALECTS_SCHED_IR_PROFILE_H
