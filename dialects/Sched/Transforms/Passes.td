//===- Passes.td - Passes on the host program -----------------------------===//

#ifndef KILN_DIALECTS_SCHED_TRANSFORMS_PASSES_TD
#define KILN_DIALECTS_SCHED_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def PlanMemory : Pass<"sched-plan-memory", "::mlir::func::FuncOp"> {
  let summary = "Packs temporary buffers into one workspace";
  let description = [{
    Lets a kernel overwrite an input that dies with it, and replaces each
    `alloc` with a `place`, so that buffers which are live together never
    overlap, whatever the open dimensions are.
  }];
}

#endif // KILN_DIALECTS_SCHED_TRANSFORMS_PASSES_TD
