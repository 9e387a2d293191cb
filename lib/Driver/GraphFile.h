//===- GraphFile.h - kiln IR as a model file ------------------------------===//

#ifndef KILN_LIB_DRIVER_GRAPHFILE_H
#define KILN_LIB_DRIVER_GRAPHFILE_H

#include "Kiln/IR/KilnOps.h"
#include "kiln/Driver/ModelOptions.h"
#include "kiln/Driver/Pipeline.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace kiln {

/// Marks a module that is about to be printed: a graph with its format's
/// version, and any later stage as no model.
void markStage(mlir::ModuleOp module, Stage stage);

/// Reads a graph and the weights beside it, or those that replace them.
/// `takeDiagnostic` gives what MLIR has reported, when a step of MLIR's fails.
Expected<mlir::OwningOpRef<mlir::ModuleOp>>
readGraph(mlir::MLIRContext &context, StringRef path,
          const std::map<std::string, Tensor> &replacements,
          function_ref<Error()> takeDiagnostic);

SmallVector<std::string> getEntryNames(mlir::ModuleOp graph);

/// Copies the entry `name`, or the only one, and all variables to a new module,
/// as `importONNX` would give it.
Expected<mlir::OwningOpRef<mlir::ModuleOp>>
extractEntry(mlir::ModuleOp graph, StringRef name,
             const ImportOptions &options);

/// The weights that `module` names, those that variables start as among them.
std::map<std::string, TensorType> getStoredTypes(mlir::ModuleOp module);

Error replaceWeights(mlir::ModuleOp module,
                     const std::map<std::string, Tensor> &weights);

/// Applies the flags to a valid entry, which then needs verifying again.
Error applyOptions(mlir::func::FuncOp entry, const ImportOptions &options);

} // namespace kiln

#endif // KILN_LIB_DRIVER_GRAPHFILE_H
