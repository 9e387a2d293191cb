//===- Host.h - The host program as machine code --------------------------===//

#ifndef KILN_LIB_CODEGEN_CPU_HOST_H
#define KILN_LIB_CODEGEN_CPU_HOST_H

#include "Kiln/IR/Placement.h"
#include "kiln/Codegen/Common/Emitter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kiln::codegen::cpu {

/// What the host programs of a module refer to.
struct HostLinks {
  /// The launch function of each kernel, by the kernel's name.
  llvm::StringMap<mlir::LLVM::LLVMFuncOp> launches;
  /// The number of each constant on a GPU, by its key and that GPU.
  DenseMap<std::pair<StringRef, Device>, int64_t> gpuConstants;
};

/// Emits the `plan` and `run` functions of `kiln_abi_entry` for `entry`.
LogicalResult generateHost(ModuleEmitter &module, mlir::func::FuncOp entry,
                           const HostLinks &links);

} // namespace kiln::codegen::cpu

#endif // KILN_LIB_CODEGEN_CPU_HOST_H
