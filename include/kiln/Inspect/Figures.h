//===- Figures.h - How large a model is, and how much it does -------------===//

#ifndef KILN_INSPECT_FIGURES_H
#define KILN_INSPECT_FIGURES_H

#include "kiln/Support/LLVM.h"

#include "mlir/IR/BuiltinOps.h"

#include <map>
#include <string>

namespace llvm {
class Module;
} // namespace llvm

namespace kiln::inspect {

/// Each figure is text, and empty until the stage that tells it has been seen.
struct Figures {
  struct Entry {
    std::string ops, flops, kernels, workspace;
  };

  /// These take one module at each of three stages.
  void addImported(mlir::ModuleOp module);
  void addDifferentiated(mlir::ModuleOp module);
  void addScheduled(mlir::ModuleOp module);

  /// Keeps them in the comment section of the object for the model `name`,
  /// which linkers copy and no program loads.
  void embed(llvm::Module &code, StringRef name) const;
  /// Reads them back from an object or library. It may have none.
  static Figures extract(StringRef path, StringRef name);

  std::string parameters;
  std::map<std::string, Entry> entries;
};

} // namespace kiln::inspect

#endif // KILN_INSPECT_FIGURES_H
