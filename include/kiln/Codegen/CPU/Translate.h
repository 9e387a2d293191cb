//===- Translate.h - From the LLVM dialect to LLVM IR ---------------------===//

#ifndef KILN_CODEGEN_CPU_TRANSLATE_H
#define KILN_CODEGEN_CPU_TRANSLATE_H

#include "kiln/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/IR/Module.h"

namespace kiln {

/// Translates a module that `kiln-generate-cpu` has lowered, and moves the
/// weights that it uses out of the store and into the result. Each entry E
/// becomes the functions "E.plan" and "E.run" of `kiln_abi_entry`, the only
/// definitions with external linkage. Returns null after a diagnostic.
std::unique_ptr<llvm::Module> translateToLLVM(mlir::ModuleOp module,
                                              const Target &target,
                                              llvm::LLVMContext &context);

} // namespace kiln

#endif // KILN_CODEGEN_CPU_TRANSLATE_H
