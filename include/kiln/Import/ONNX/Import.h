//===- Import.h - ONNX models to the kiln dialect -------------------------===//

#ifndef KILN_IMPORT_ONNX_IMPORT_H
#define KILN_IMPORT_ONNX_IMPORT_H

#include "kiln/Import/ImportOptions.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace kiln {

/// Imports the model at `path` as a module with one entry, `@run`. Weights go
/// to the context's store. An error is one complete message for the user.
Expected<mlir::OwningOpRef<mlir::ModuleOp>>
importONNX(mlir::MLIRContext &context, StringRef path,
           const ImportOptions &options);

/// Writes the table of supported ops, in Markdown.
void printSupportedONNXOps(raw_ostream &os);

} // namespace kiln

#endif // KILN_IMPORT_ONNX_IMPORT_H
