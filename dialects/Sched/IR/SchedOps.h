//===- SchedOps.h - The host program --------------------------------------===//

#ifndef KILN_DIALECTS_SCHED_IR_SCHEDOPS_H
#define KILN_DIALECTS_SCHED_IR_SCHEDOPS_H

#include "Kiln/IR/KilnOps.h"
#include "Kiln/IR/Placement.h"

#include "llvm/ADT/SetVector.h"

#include "Sched/IR/SchedDialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "Sched/IR/SchedTypes.h.inc"

#define GET_OP_CLASSES
#include "Sched/IR/SchedOps.h.inc"

namespace kiln::sched {

/// Marks the arguments of an entry that are outputs.
inline constexpr llvm::StringLiteral kOutputAttr = "sched.output";

/// Marks a kernel that is for a GPU. `kiln-generate-gpu` leaves only its
/// declaration, on which `kLauncherAttr` names a host function. That takes the
/// context, an array with an 8-byte field for each argument, and the GPU.
inline constexpr llvm::StringLiteral kGPUKernelAttr = "sched.gpu";
inline constexpr llvm::StringLiteral kLauncherAttr = "sched.launcher";

/// Every buffer in the workspace starts on a cache line.
inline constexpr int64_t kAlignment = 64;
inline int64_t getAlignment(Device device) {
  return device == kHost ? kAlignment : 2 * kAlignment;
}

inline BufferType getBufferType(Value buffer) {
  return cast<BufferType>(buffer.getType());
}

using kiln::getDevice;
Device getDevice(Value buffer);

/// Whether the host never looks at an input or output, which may then be in any
/// device's memory.
bool isOnlyTransferred(mlir::BlockArgument argument);

/// The key and the GPU of each constant that is on one.
using GPUConstants = llvm::SetVector<std::pair<StringRef, Device>>;
GPUConstants listGPUConstants(mlir::ModuleOp module);

/// The open dimensions of `entry`, in the order in which the caller gives them.
SmallVector<StringRef> getOpenDimensions(mlir::func::FuncOp entry);

/// Whether `sizes` are known before a call starts: whether all their symbols
/// are among `openDimensions`.
bool isKnownInAdvance(ArrayRef<Dim> sizes, ArrayRef<StringRef> openDimensions);

/// Whether `op` runs before the call starts, when its sizes are planned.
bool isCheckedInAdvance(RequireOp op, ArrayRef<StringRef> openDimensions);

} // namespace kiln::sched

#endif // KILN_DIALECTS_SCHED_IR_SCHEDOPS_H
