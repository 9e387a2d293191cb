//===- Entries.h - Puts a model's entries together ------------------------===//

#ifndef KILN_LIB_DRIVER_ENTRIES_H
#define KILN_LIB_DRIVER_ENTRIES_H

#include "kiln/Driver/ModelOptions.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace kiln {

using OwnedModule = mlir::OwningOpRef<mlir::ModuleOp>;

/// Imports a module with one entry, of any name, and its variables. The entry
/// is that called `name`, if the format has several.
using EntryImporter = function_ref<Expected<OwnedModule>(
    StringRef name, const ImportOptions &options)>;

/// Makes the entries that `options` ask for, the training step among them, in
/// one module. `stored` names the entries that the file has itself. `finish`,
/// if given, sees all entries together, before any weight is made a variable.
Expected<OwnedModule>
assembleEntries(const ModelOptions &options, ArrayRef<std::string> stored,
                EntryImporter import,
                function_ref<Error(mlir::ModuleOp)> finish = nullptr);

} // namespace kiln

#endif // KILN_LIB_DRIVER_ENTRIES_H
