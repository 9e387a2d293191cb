//===- Emulate.h - GPU kernels that run on the host -----------------------===//

#ifndef KILN_CODEGEN_EMULATION_EMULATE_H
#define KILN_CODEGEN_EMULATION_EMULATE_H

#include "kiln/Codegen/GPU/DeviceCode.h"

namespace kiln {

/// The library that stands in for the CUDA driver.
inline constexpr llvm::StringLiteral kEmulatorLibrary = "libkiln_emulator.so";

/// Moves the kernels of `code` into `host`, in the same context, as functions
/// that run under the emulator. Returns the image that it loads as a module.
Expected<llvm::Constant *>
linkForEmulation(DeviceCode &code, const GPUTarget &target, llvm::Module &host);

} // namespace kiln

#endif // KILN_CODEGEN_EMULATION_EMULATE_H
