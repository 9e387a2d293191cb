//===- Passes.h - Passes that lower the precision of a float model --------===//

#ifndef KILN_DIALECTS_KILN_PRECISION_PASSES_H
#define KILN_DIALECTS_KILN_PRECISION_PASSES_H

#include "Kiln/IR/KilnOps.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace kiln {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Kiln/Precision/Passes.h.inc"

} // namespace kiln

#endif // KILN_DIALECTS_KILN_PRECISION_PASSES_H
