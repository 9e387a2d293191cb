//===- Passes.h - Passes that share work among devices --------------------===//

#ifndef KILN_DIALECTS_KILN_PLACEMENT_PASSES_H
#define KILN_DIALECTS_KILN_PLACEMENT_PASSES_H

#include "Kiln/IR/KilnOps.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace kiln {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Kiln/Placement/Passes.h.inc"

} // namespace kiln

#endif // KILN_DIALECTS_KILN_PLACEMENT_PASSES_H
