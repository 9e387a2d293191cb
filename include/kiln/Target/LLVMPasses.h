//===- LLVMPasses.h - Runs LLVM's optimiser -------------------------------===//

#ifndef KILN_TARGET_LLVMPASSES_H
#define KILN_TARGET_LLVMPASSES_H

#include "kiln/Support/LLVM.h"

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace kiln {

/// Verifies `module`, and runs `pipeline`, which is written as for `opt`. With
/// a null `machine`, the passes assume nothing of the target.
Error runLLVMPasses(llvm::Module &module, llvm::TargetMachine *machine,
                    StringRef pipeline);

} // namespace kiln

#endif // KILN_TARGET_LLVMPASSES_H
