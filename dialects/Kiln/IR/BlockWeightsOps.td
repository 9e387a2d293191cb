//===- BlockWeightsOps.td - Weights of a few bits each --------------------===//

#ifndef KILN_DIALECTS_KILN_IR_BLOCKWEIGHTSOPS_TD
#define KILN_DIALECTS_KILN_IR_BLOCKWEIGHTSOPS_TD

include "Kiln/IR/KilnBase.td"

def Kiln_DequantizeBlocksOp : Kiln_Op<"dequantize_blocks", [Pure]> {
  let summary = "A matrix whose columns are quantized in blocks";
  let description = [{
    `result[k, n] = (q[k, n] - zero[k / block, n]) * scale[k / block, n]`. All
    sizes are constants, and all but `input` is f32. Each q has `bits` bits, 4 or
    8, and without `zero` the zero point is `2^(bits - 1)`. A `ui8` input has one
    q in the low bits of each element. A `ui32` input has `32 / bits` rows of q in
    each of its own, the first in the lowest bits.

    This op is never folded, so its weights stay small in the object. As the
    second operand of a `dot` on the CPU, it is computed in registers.
  }];
  let arguments = (ins Kiln_IntegerTensor:$input, Kiln_FloatTensor:$scale,
                       Optional<Kiln_FloatTensor>:$zero, Kiln_Axis:$block,
                       Kiln_Axis:$bits);
  let results = (outs Kiln_FloatTensor:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$scale,
                                 "::mlir::Value":$zero, "int64_t":$block,
                                 "int64_t":$bits)>];
  let assemblyFormat = [{
    $input `,` $scale (`zero` $zero^)? `block` $block `bits` $bits attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The rows of the result in each row of the input.
    int64_t getRowsPerElement();
    /// The zero point where there is no `zero`.
    int64_t getMiddle() { return int64_t(1) << (getBits() - 1); }
  }];
}

#endif // KILN_DIALECTS_KILN_IR_BLOCKWEIGHTSOPS_TD
