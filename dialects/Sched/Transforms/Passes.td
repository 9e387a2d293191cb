//===- Passes.td - Passes on the host program -----------------------------===//

#ifndef KILN_DIALECTS_SCHED_TRANSFORMS_PASSES_TD
#define KILN_DIALECTS_SCHED_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def BucketExchanges : Pass<"sched-bucket-exchanges", "::mlir::func::FuncOp"> {
  let summary = "Merges exchanges, and overlaps them with kernels";
  let description = [{
    Takes the exchanges of an entry's own block in the order in which their
    tensors are made, which for gradients is that of the backward pass. A bucket
    is closed when it is full, or when one of its results is read before the next
    tensor is made. It starts after its last tensor is written, and is awaited
    just before the first of its results is read.
  }];
  let options = [
    Option<"bucketBytes", "bucket-bytes", "int64_t", "1 << 20",
           "A bucket with this many bytes takes no more tensors">
  ];
}

def InsertAgreements : Pass<"sched-insert-agreements", "::mlir::ModuleOp"> {
  let summary = "Makes an entry that exchanges fail on all ranks or on none";
  let description = [{
    Puts an `exchange_agree` after the last op that can fail. Since that can fail
    itself, no variable is written before it.
  }];
}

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
