//===- GPUProgram.h - Puts GPU kernels into the host's object -------------===//

#ifndef KILN_LIB_DRIVER_GPUPROGRAM_H
#define KILN_LIB_DRIVER_GPUPROGRAM_H

#include "kiln/Emit/Interface.h"

namespace kiln {

/// Adds `code` to `host` as PTX, or in the emulator's form, and says so in
/// `program`.
Error embedKernels(DeviceCode code, const GPUTarget &target, llvm::Module &host,
                   GPUProgram &program);

} // namespace kiln

#endif // KILN_LIB_DRIVER_GPUPROGRAM_H
