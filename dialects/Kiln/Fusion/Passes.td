//===- Passes.td - Passes that form kernels -------------------------------===//

#ifndef KILN_DIALECTS_KILN_FUSION_PASSES_TD
#define KILN_DIALECTS_KILN_FUSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def UseWinograd : Pass<"kiln-use-winograd", "::mlir::ModuleOp"> {
  let summary = "Does 3x3 convolutions on the CPU with fewer products";
  let description = [{
    A convolution with steps of one becomes `winograd_input`, a `dot` for each
    point of a tile, and `winograd_output`. Larger tiles save more products, but
    their weights are larger too, so the choice between 4x4, 2x2 and none follows
    an estimate of both arithmetic and memory traffic.
  }];
  let options = [
    Option<"lanes", "lanes", "int64_t", "16", "The f32 elements in a vector">
  ];
}

def PrepareContractions
    : Pass<"kiln-prepare-contractions", "::mlir::func::FuncOp"> {
  let summary = "Lays out the operands of dot and conv for the generators";
  let description = [{
    Wraps the second operand in `unpack(pack(...))`, with panels as wide as the
    target's register tile. Constant folding then packs weights at compile time,
    and fusion lets the contraction read the panels in place. A depthwise filter
    is stored with its channels last instead.

    A convolution over few channels gets its padding as a `pad`: a window's row
    is then one contiguous run, which is long enough to hide the loop around it.

    Operands that are f16, bf16 or widened bytes get a `convert {on_load}` each,
    which leaves them narrow in memory. Where one instruction sums several of
    their products, the panels interleave that many rows. Block weights become
    panels of 32-bit words, or elementwise ops where no `dot` can read those.

    On a GPU only constants are laid out, with rows padded to 16 bytes. A long sum with few results is cut into a batch of partial sums and
    a `reduce`, so that there are blocks enough.
  }];
  let options = [
    Option<"triple", "triple", "std::string", "", "As for kiln compile">,
    Option<"cpu", "cpu", "std::string", "", "As for kiln compile">
  ];
}

def CompactScatters : Pass<"kiln-compact-scatters", "::mlir::func::FuncOp"> {
  let summary = "Never stores a large table in which few rows differ";
  let description = [{
    An embedding's gradient is a scatter of a few rows into zeros. When only
    elementwise ops read it, this scatters into a table with a row for each index
    instead, and has each reader gather from that. The results are the same.
  }];
}

def HoistUpdates : Pass<"kiln-hoist-updates", "::mlir::func::FuncOp"> {
  let summary = "Applies each gradient as soon as it is known";
  let description = [{
    Moves the elementwise ops that only compute variables' new values up, but not
    above an op that can fail or one that needs the old value. A gradient is then
    freed while it is still in the cache, and its update can be done in place.
  }];
}

def Fuse : Pass<"kiln-fuse", "::mlir::func::FuncOp"> {
  let summary = "Groups ops into kernels";
  let description = [{
    Decides which tensors are stored, and wraps the ops that compute each one in
    a `fusion`. Views cost nothing and are copied into every reader. An
    elementwise op joins its reader when it has only one. A fusion also takes in
    one contraction or pool, for which the rest is an epilogue, or any number of
    reductions over the same axes, as in softmax. An `attention` on a GPU is a
    fusion of its own, with the views before it and a transpose after it.

    Afterwards only fusions compute. Around them stand constants, reshapes,
    checks, control flow and the accesses to variables.
  }];
}

#endif // KILN_DIALECTS_KILN_FUSION_PASSES_TD
