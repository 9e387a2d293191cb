//===- Passes.td - Passes on the host program -----------------------------===//

#ifndef KILN_DIALECTS_SCHED_TRANSFORMS_PASSES_TD
#define KILN_DIALECTS_SCHED_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def InsertTransfers : Pass<"sched-insert-transfers", "::mlir::func::FuncOp"> {
  let summary = "Sends each buffer to the other devices that read it";
  let description = [{
    A buffer crosses to a device once, however many ops read it there, and before
    any loop that does not write it. The `send` follows the op that writes it and
    the `recv` precedes the first that reads it, so the copy overlaps all between.
    A constant does not cross: each device has its own.
  }];
}

def ElideCopies : Pass<"sched-elide-copies", "::mlir::func::FuncOp"> {
  let summary = "Lets kernels write straight to variables and loop state";
  let description = [{
    Replaces a temporary buffer with the target of its `copy`, when nothing needs
    the target's old contents in between. A variable is only overwritten early
    once nothing can fail any more, so that a failed call changes none.
  }];
}

def PlanMemory : Pass<"sched-plan-memory", "::mlir::func::FuncOp"> {
  let summary = "Packs temporary buffers into one workspace for each device";
  let description = [{
    Lets a kernel overwrite an input that dies with it, and replaces each
    `alloc` with a `place`, so that buffers which are live together never
    overlap, whatever the open dimensions are. One whose size depends on data
    becomes a `slot` instead, shared with others that it is never live with.
  }];
}

#endif // KILN_DIALECTS_SCHED_TRANSFORMS_PASSES_TD
