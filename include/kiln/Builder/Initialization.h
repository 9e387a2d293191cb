//===- Initialization.h - Variables that start with no value --------------===//
//
// Each has a flag: an internal bool that an entry sets when it assigns the
// whole variable, and the runtime when a program writes or loads it.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_BUILDER_INITIALIZATION_H
#define KILN_BUILDER_INITIALIZATION_H

#include "kiln/Builder/Builder.h"

namespace kiln::build {

/// The flag of the variable `name`, which is added if it is new.
VariableOp declareFlag(mlir::ModuleOp module, StringRef name);

/// Makes a call fail if it reads a variable whose flag is not set.
void checkFlags(mlir::ModuleOp module);

/// Notes that the variable `name` starts with a value after all.
void startInitialized(mlir::ModuleOp module, StringRef name);

} // namespace kiln::build

#endif // KILN_BUILDER_INITIALIZATION_H
