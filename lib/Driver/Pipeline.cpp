//===- Pipeline.cpp - The order of the passes -----------------------------===//

#include "kiln/Driver/Pipeline.h"

#include "Kiln/IR/KilnOps.h"
#include "kiln/Codegen/CPU/Translate.h"
#include "kiln/Import/ONNX/Import.h"

using namespace kiln;

void kiln::registerDialects(mlir::DialectRegistry &registry) {
  registry.insert<KilnDialect, mlir::func::FuncDialect>();
}

LogicalResult kiln::runPipeline(mlir::ModuleOp module, const Target &target,
                                Stage stage) {
  if (stage == Stage::Graph)
    return success();
  return module.emitError("code generation is not built; use --interpret");
}

// Stand-ins for libraries that are not built yet, replaced with this file.
[[gnu::weak]] std::unique_ptr<llvm::Module>
kiln::translateToLLVM(mlir::ModuleOp, const Target &, llvm::LLVMContext &) {
  return nullptr;
}
#ifndef KILN_HAS_ONNX
Expected<mlir::OwningOpRef<mlir::ModuleOp>>
kiln::importONNX(mlir::MLIRContext &, StringRef, const ImportOptions &) {
  return makeError("the ONNX importer is not built");
}
void kiln::printSupportedONNXOps(raw_ostream &) {}
#endif
