//===- Passes.td - Passes that help to find a fault in a model ------------===//

#ifndef KILN_DIALECTS_KILN_DEBUG_PASSES_TD
#define KILN_DIALECTS_KILN_DEBUG_PASSES_TD

include "mlir/Pass/PassBase.td"

def CheckNumerics : Pass<"kiln-check-numerics", "::mlir::ModuleOp"> {
  let summary = "Makes a call fail at the first NaN or infinity";
  let description = [{
    Adds a `check` of each input and variable, and of each tensor that leaves the
    node that computes it. Weights are inspected now. An infinity is excused where
    the node has read one that the model means to have, such as a mask's. Runs
    after kiln-differentiate, and before the rewrites that blur the nodes.
  }];
}

#endif // KILN_DIALECTS_KILN_DEBUG_PASSES_TD
