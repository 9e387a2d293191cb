//===- Passes.td - Passes on quantized graphs -----------------------------===//

#ifndef KILN_DIALECTS_KILN_QUANTIZATION_PASSES_TD
#define KILN_DIALECTS_KILN_QUANTIZATION_PASSES_TD

include "mlir/Pass/PassBase.td"

def LowerQuantized : Pass<"kiln-lower-quantized", "::mlir::ModuleOp"> {
  let summary = "Computes on quantized tensors as integers";
  let description = [{
    Runs after kiln-choose-layouts, in four steps.

    1. `dequantize` moves down and `quantize` up, so that views, max pools,
       pads, concats and gathers work on bytes. A clip becomes `levels`.
    2. A `dot` or `conv` of two dequantized operands becomes one of bytes, whose
       i32 result is dequantized. The zero points become a term of that.
    3. Weights that are still dequantized become a `dequantize_blocks` if a `dot`
       reads them, and else floats.
    4. The constant scales and shifts before a `quantize` merge into one
       multiply-add for each tensor that they apply to. Positive ones pass
       through a ReLU or a clip.

    ```
    quantize(max(conv(dequantize x, dequantize w) + bias, 0))    becomes
    quantize(convert(conv(x, w)) * m + c) levels [zero point, 255]
    ```
  }];
  let options = [
    Option<"signedInputs", "signed-inputs", "bool", "false",
           "Multiply i8 by i8, not ui8 by i8">,
    Option<"prefersFloats", "prefers-floats", "bool", "false",
           "Leave contractions with a float result as they are">
  ];
}

#endif // KILN_DIALECTS_KILN_QUANTIZATION_PASSES_TD
