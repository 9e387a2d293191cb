//===- Passes.td - Passes that share work among devices -------------------===//

#ifndef KILN_DIALECTS_KILN_PLACEMENT_PASSES_TD
#define KILN_DIALECTS_KILN_PLACEMENT_PASSES_TD

include "mlir/Pass/PassBase.td"

def Place : Pass<"kiln-place", "::mlir::ModuleOp"> {
  let summary = "Gives each op and variable a device";
  let description = [{
    Honours the entries' `kiln.devices` and `kiln.colocated`, and puts the rest
    where computing and transfers together cost least. A tensor crosses to a
    device once, however many ops read it there. The host needs the conditions
    of branches and loops and the sizes that come from data, so it tends to get
    the work that leads to them. The choice is recorded in each location.

    After `kiln-fuse` it runs again, for the kernels that only copy and for the
    variables. A kernel that computes keeps the device that its ops were given.

    Constraints that cannot be met are dropped, unless the module is marked
    `kiln.strict_placement`.
  }];
  let options = [
    Option<"hasGPU", "gpu", "bool", "true",
           "Without a GPU, only check the constraints">
  ];
}

def MergeChecks : Pass<"kiln-merge-checks", "::mlir::func::FuncOp"> {
  let summary = "Lets the host read one status for many checks on GPUs";
  let description = [{
    The host must wait for a GPU to learn whether a check has passed. This moves
    checks down as far as nothing depends on them, and guards each run of them
    with an `if` on all their conditions. Which one failed, and its details,
    cross only when one has.
  }];
}

#endif // KILN_DIALECTS_KILN_PLACEMENT_PASSES_TD
