//===- Libdevice.h - NVIDIA's math functions ------------------------------===//

#ifndef KILN_LIB_CODEGEN_GPU_LIBDEVICE_H
#define KILN_LIB_CODEGEN_GPU_LIBDEVICE_H

#include "kiln/Support/LLVM.h"

#include "llvm/IR/Module.h"

namespace kiln::codegen::cuda {

/// Defines the `__nv_*` functions that `module` calls. The CUDA toolkit is only
/// looked for if there are any.
Error linkLibdevice(llvm::Module &module);

} // namespace kiln::codegen::cuda

#endif // KILN_LIB_CODEGEN_GPU_LIBDEVICE_H
