//===- Passes.td - Automatic differentiation ------------------------------===//

#ifndef KILN_DIALECTS_KILN_AUTODIFF_PASSES_TD
#define KILN_DIALECTS_KILN_AUTODIFF_PASSES_TD

include "mlir/Pass/PassBase.td"

def DifferentiatePass : Pass<"kiln-differentiate", "::mlir::ModuleOp"> {
  let summary = "Replaces requests for derivatives with ordinary ops";
  let description = [{
    Expands each `gradient` and `tangent`, in order and inner regions first, so
    that one may differentiate the result of another. Variables are promoted
    beforehand, and `stop_gradient` and `custom_gradient` are removed afterwards.
    A module with none of these ops is left as it is.
  }];
  let options = [
    Option<"recompute", "recompute", "bool", "false",
           "Keep few activations, and compute the others again when needed">,
    Option<"simplify", "simplify", "bool", "false",
           "First choose layouts and raise composites, but fold no weights">
  ];
}

#endif // KILN_DIALECTS_KILN_AUTODIFF_PASSES_TD
