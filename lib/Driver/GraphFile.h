//===- GraphFile.h - kiln IR as a model file ------------------------------===//

#ifndef KILN_LIB_DRIVER_GRAPHFILE_H
#define KILN_LIB_DRIVER_GRAPHFILE_H

#include "kiln/Driver/Pipeline.h"
#include "kiln/Import/ImportOptions.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace kiln {

inline constexpr llvm::StringLiteral kEntryName = "run";

/// Marks a module that is about to be printed: a graph with its format's
/// version, and any later stage as no model.
void markStage(mlir::ModuleOp module, Stage stage);

/// Reads a graph and the weights beside it, as `importONNX` reads its format.
/// `takeDiagnostic` gives what MLIR has reported, when a step of MLIR's fails.
Expected<mlir::OwningOpRef<mlir::ModuleOp>>
importGraph(mlir::MLIRContext &context, StringRef path,
            const ImportOptions &options, function_ref<Error()> takeDiagnostic);

/// Applies the flags to a valid entry, which then needs verifying again.
Error applyOptions(mlir::func::FuncOp entry, const ImportOptions &options);

} // namespace kiln

#endif // KILN_LIB_DRIVER_GRAPHFILE_H
