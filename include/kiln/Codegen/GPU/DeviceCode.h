//===- DeviceCode.h - GPU kernels, as LLVM IR and PTX ---------------------===//

#ifndef KILN_CODEGEN_GPU_DEVICECODE_H
#define KILN_CODEGEN_GPU_DEVICECODE_H

#include "kiln/Target/GPUTarget.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/IR/Module.h"

namespace kiln {

/// As `kiln_abi_gpu_kernel`.
struct DeviceKernel {
  std::string name;
  int64_t threads = 0;
  int64_t sharedBytes = 0;
};

/// The kernels of a model at the level of NVVM: LLVM IR that calls
/// `llvm.nvvm.*` intrinsics, and libdevice's `__nv_*` functions, which are only
/// declared. Every parameter of a kernel is a pointer or an i64. Blocks and
/// grids are lines.
struct DeviceCode {
  std::unique_ptr<llvm::Module> module;
  /// In the order of the numbers that the host code launches them by.
  SmallVector<DeviceKernel, 0> kernels;
};

/// Takes the `gpu.module` that `kiln-lower-to-nvvm` left out of `module`, and
/// translates it. Without one, the result has no kernels.
Expected<DeviceCode> takeDeviceCode(mlir::ModuleOp module,
                                    const GPUTarget &target,
                                    llvm::LLVMContext &context);

/// Links in what `code` needs of libdevice, optimises it, and returns its PTX.
Expected<std::string> generatePTX(DeviceCode &code, const GPUTarget &target);

} // namespace kiln

#endif // KILN_CODEGEN_GPU_DEVICECODE_H
