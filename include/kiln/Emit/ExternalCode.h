//===- ExternalCode.h - Where the user's C functions come from ------------===//

#ifndef KILN_EMIT_EXTERNALCODE_H
#define KILN_EMIT_EXTERNALCODE_H

#include "kiln/Support/LLVM.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

#include <string>

namespace llvm {
class Module;
} // namespace llvm

namespace kiln {

struct ExternalCode {
  /// Objects, archives and shared libraries.
  SmallVector<std::string> files;
  /// The functions that are in this process already, by symbol.
  llvm::StringMap<void *> addresses;

  /// Refuses a module that calls a function which none of `files` defines.
  Error checkFiles(mlir::ModuleOp module) const;

  /// Completes `addresses` for `module`. Code that this loads stays to the end
  /// of the process, and all who ask for the same share one copy.
  Error load(mlir::ModuleOp module);
};

/// Points the calls of C functions in `code` at `addresses`, or if that is null
/// gives them the symbols that a linker will look for.
Error resolveExternalCalls(llvm::Module &code,
                           const llvm::StringMap<void *> *addresses);

} // namespace kiln

#endif // KILN_EMIT_EXTERNALCODE_H
