//===- GPUProgram.cpp - Puts GPU kernels into the host's object -----------===//

#include "GPUProgram.h"

#include "kiln/Codegen/Emulation/Emulate.h"

#include "llvm/IR/IRBuilder.h"

using namespace kiln;

static constexpr llvm::StringLiteral kCUDADriver = "libcuda.so.1";

Error kiln::embedKernels(DeviceCode code, const GPUTarget &target,
                         llvm::Module &host, GPUProgram &program) {
  program.kernels = code.kernels;
  if (target.isEmulated) {
    program.driver = kEmulatorLibrary;
    return linkForEmulation(code, target, host).moveInto(program.image);
  }
  Expected<std::string> text = generatePTX(code, target);
  if (!text)
    return text.takeError();
  program.driver = kCUDADriver;
  program.image = llvm::IRBuilder<>(host.getContext())
                      .CreateGlobalString(*text, "ptx", 0, &host);
  return Error::success();
}
