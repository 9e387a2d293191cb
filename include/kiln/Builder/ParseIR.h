//===- ParseIR.h - Parsing kiln IR that may be damaged --------------------===//

#ifndef KILN_BUILDER_PARSEIR_H
#define KILN_BUILDER_PARSEIR_H

#include "kiln/Support/LLVM.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace kiln::build {

/// Parses a model or a file of custom ops, and holds it to kiln's limits. The
/// result is safe to verify, which is left to the caller. If it is null, there
/// has been a diagnostic.
mlir::OwningOpRef<mlir::ModuleOp> parseIR(mlir::MLIRContext *context,
                                          StringRef text, StringRef origin);

} // namespace kiln::build

#endif // KILN_BUILDER_PARSEIR_H
