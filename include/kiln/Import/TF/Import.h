//===- Import.h - TensorFlow models to the kiln dialect -------------------===//
//
// An error is one complete message for the user.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_IMPORT_TF_IMPORT_H
#define KILN_IMPORT_TF_IMPORT_H

#include "kiln/Import/ImportOptions.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace kiln {

namespace tf {
class Model;
} // namespace tf

/// The file that has the graph: `path`, or a SavedModel's file if it is a
/// folder.
std::string getTFGraphPath(StringRef path);

/// Reads a GraphDef, MetaGraphDef or SavedModel, and the index of its
/// checkpoint, or of the one that `restore` names.
Expected<std::shared_ptr<tf::Model>> readTF(StringRef path, StringRef restore);

/// Imports `model` as a module with one entry, `@run`. Weights go to the
/// context's store. Every variable that the entry uses is a `kiln.variable`.
Expected<mlir::OwningOpRef<mlir::ModuleOp>>
importTF(mlir::MLIRContext &context, tf::Model &model,
         const ImportOptions &options);

/// Writes the table of supported ops, in Markdown.
void printSupportedTFOps(raw_ostream &os);

} // namespace kiln

#endif // KILN_IMPORT_TF_IMPORT_H
