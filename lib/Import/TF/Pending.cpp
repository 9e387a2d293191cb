//===- Pending.cpp - Stands in until Import.cpp exists --------------------===//

#include "kiln/Import/TF/Import.h"

__attribute__((weak)) llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
kiln::importTF(mlir::MLIRContext &, tf::Model &, const ImportOptions &) {
  return makeError("TensorFlow graphs are not supported yet");
}

__attribute__((weak)) void kiln::printSupportedTFOps(raw_ostream &) {}
