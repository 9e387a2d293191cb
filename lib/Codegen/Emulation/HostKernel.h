//===- HostKernel.h - One kernel, rewritten to run on the host ------------===//

#ifndef KILN_CODEGEN_EMULATION_HOSTKERNEL_H
#define KILN_CODEGEN_EMULATION_HOSTKERNEL_H

#include "kiln/Emulator/Image.h"
#include "kiln/Support/LLVM.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

namespace kiln::emulation {

/// A function of the type of `emulator::Kernel::run`, and what the emulator
/// must know about it.
struct HostKernel {
  llvm::Function *function = nullptr;
  int64_t staticSharedBytes = 0;
  SmallVector<emulator::SharedVariable> variables;
  SmallVector<emulator::Site, 0> sites;
};

/// Moves the body of `kernel` into a new function, which has nothing of NVVM.
Expected<HostKernel> makeHostKernel(llvm::Function &kernel);

/// Builds what replaces one instruction, with calls to the emulator.
class ThreadBuilder : public llvm::IRBuilder<> {
public:
  /// `place` says which loops the instruction is in.
  ThreadBuilder(llvm::Instruction &instruction, HostKernel &kernel,
                emulator::Site place)
      : IRBuilder(&instruction), kernel(kernel), place(place) {}

  /// Loads the integer at `offset` in `emulator::Thread`, as an i32.
  llvm::Value *getField(size_t offset);
  /// Returns the pointer that the host must use in place of `pointer`.
  llvm::Value *access(emulator::Operation operation, llvm::Value *pointer,
                      llvm::Type *type, llvm::Align alignment);
  /// Returns the result as `type`, or null if that is void.
  llvm::Value *execute(emulator::Operation operation,
                       ArrayRef<llvm::Value *> operands, llvm::Type *type,
                       int64_t size = 0, int64_t alignment = 0);

private:
  llvm::Value *getThread() const { return kernel.function->getArg(0); }
  llvm::Value *getAddress(size_t offset);
  llvm::Value *addSite(emulator::Operation operation, int64_t size,
                       int64_t alignment, emulator::Space space);

  HostKernel &kernel;
  emulator::Site place;
};

/// Replaces a call that only a GPU could make. Others are left as they are.
Error lowerCall(ThreadBuilder &builder, llvm::CallInst &call);

/// Returns what stands for a call to the arithmetic intrinsic or libdevice
/// function `name`, or null if it is not one that is known.
llvm::Value *lowerMath(llvm::IRBuilder<> &builder, StringRef name,
                       ArrayRef<llvm::Value *> operands, llvm::Type *type);

/// Defines the conversions of f16 and bf16 that LLVM expects of libgcc.
void defineHalfConversions(llvm::Module &module);

} // namespace kiln::emulation

#endif // KILN_CODEGEN_EMULATION_HOSTKERNEL_H
