//===- Host.h - The host program as machine code --------------------------===//

#ifndef KILN_LIB_CODEGEN_CPU_HOST_H
#define KILN_LIB_CODEGEN_CPU_HOST_H

#include "kiln/Codegen/Common/Emitter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kiln::codegen::cpu {

/// The launch function of each kernel, by the kernel's name.
using LaunchFunctions = llvm::StringMap<mlir::LLVM::LLVMFuncOp>;

/// Emits the `plan` and `run` functions of `kiln_abi_entry` for `entry`.
LogicalResult generateHost(ModuleEmitter &module, mlir::func::FuncOp entry,
                           const LaunchFunctions &launches);

} // namespace kiln::codegen::cpu

#endif // KILN_LIB_CODEGEN_CPU_HOST_H
