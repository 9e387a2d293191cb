//===- Passes.h - Passes on the host program ------------------------------===//

#ifndef KILN_DIALECTS_SCHED_TRANSFORMS_PASSES_H
#define KILN_DIALECTS_SCHED_TRANSFORMS_PASSES_H

#include "Sched/IR/SchedOps.h"

#include "mlir/Pass/Pass.h"

namespace kiln::sched {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Sched/Transforms/Passes.h.inc"

} // namespace kiln::sched

#endif // KILN_DIALECTS_SCHED_TRANSFORMS_PASSES_H
