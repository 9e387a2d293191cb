//===- Passes.td - Passes that lower the precision of a float model -------===//

#ifndef KILN_DIALECTS_KILN_PRECISION_PASSES_TD
#define KILN_DIALECTS_KILN_PRECISION_PASSES_TD

include "mlir/Pass/PassBase.td"

def MarkUnscaledGradients
    : Pass<"kiln-mark-unscaled-gradients", "::mlir::ModuleOp"> {
  let summary = "Keeps derivatives out of f16 where nothing scales them";
  let description = [{
    If the module's `kiln.precision` is f16, puts the seeds of each request for a
    derivative behind a marked `opaque`, unless the entry scales its loss. Small
    derivatives would underflow, so kiln-narrow-floats leaves what follows from
    those seeds in f32.
  }];
}

def NarrowFloats : Pass<"kiln-narrow-floats", "::mlir::ModuleOp"> {
  let summary = "Rounds the operands of f32 contractions to 16 bits";
  let description = [{
    The type is the module's `kiln.precision`; without one, nothing changes. Each
    operand of a `dot` or `conv` becomes a narrow tensor that is widened
    `on_load`, so sums and epilogues stay in f32. A GPU's `attention` becomes
    narrow but for its bias. Constants and embedding tables are stored narrow.

    A computed operand is rounded where it is made, so that its kernel stores it
    narrow. Its other readers, such as a residual sum, then read that too, unless
    one could be harmed by it.

    A contraction stays in f32 if its node is in `kiln.keep_f32`, if a constant
    operand is out of the type's range, or if it would gain nothing. Runs after
    kiln-decompose-composites and the last kiln-cse.
  }];
}

def QuantizeWeights : Pass<"kiln-quantize-weights", "::mlir::ModuleOp"> {
  let summary = "Stores the matrices of f32 products in 8 or 4 bits";
  let description = [{
    A large constant that a `dot` multiplies by becomes a `dequantize_blocks`,
    with a scale and a zero point for each block of a column. An embedding table
    gets 8 bits and a scale for each row. Nodes in `kiln.keep_f32` are left alone.
    Runs once layouts are chosen and constants are folded.
  }];
  let options = [Option<"bits", "bits", "int64_t", "8", "8 or 4">];
}

#endif // KILN_DIALECTS_KILN_PRECISION_PASSES_TD
