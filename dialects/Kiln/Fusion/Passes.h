//===- Passes.h - Passes that form kernels --------------------------------===//

#ifndef KILN_DIALECTS_KILN_FUSION_PASSES_H
#define KILN_DIALECTS_KILN_FUSION_PASSES_H

#include "Kiln/IR/KilnOps.h"

#include "mlir/Pass/Pass.h"

namespace kiln {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Kiln/Fusion/Passes.h.inc"

} // namespace kiln

#endif // KILN_DIALECTS_KILN_FUSION_PASSES_H
