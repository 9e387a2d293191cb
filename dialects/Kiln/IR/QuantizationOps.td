//===- QuantizationOps.td - Between floats and integer levels -------------===//

#ifndef KILN_DIALECTS_KILN_IR_QUANTIZATIONOPS_TD
#define KILN_DIALECTS_KILN_IR_QUANTIZATIONOPS_TD

include "Kiln/IR/KilnBase.td"

def Kiln_QuantizeOp : Kiln_Op<"quantize", [
    Pure, Kiln_Elementwise, AllTypesMatch<["input", "scale"]>,
    AllTypesMatch<["zeroPoint", "result"]>]> {
  let summary = "round(input / scale) + zeroPoint, saturated";
  let description = [{
    The quotient is rounded to f32, and then to a whole number with ties to even.
    The result has 8 or 16 bits. It is limited to `levels`, a lowest and a highest
    value, which default to those of its type. NaN gives some level, and which
    is not specified.
  }];
  let arguments = (ins Kiln_FloatTensor:$input, Kiln_FloatTensor:$scale,
                       Kiln_IntegerTensor:$zeroPoint,
                       OptionalAttr<DenseI64ArrayAttr>:$levels);
  let results = (outs Kiln_IntegerTensor:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "::mlir::Value":$scale,
      "::mlir::Value":$zeroPoint,
      CArg<"std::optional<LevelRange>", "std::nullopt">:$levels)>];
  let assemblyFormat = [{
    $input `,` $scale `,` $zeroPoint (`levels` $levels^)? attr-dict `:`
    qualified(type($input)) `->` qualified(type($result))
  }];
  let extraClassDeclaration = "LevelRange getLevelRange();";
  let hasVerifier = 1;
}

def Kiln_DequantizeOp : Kiln_Op<"dequantize", [
    Pure, Kiln_Elementwise, AllTypesMatch<["input", "zeroPoint"]>,
    AllTypesMatch<["scale", "result"]>]> {
  let summary = "(input - zeroPoint) * scale";
  let description = [{
    `input` has 8 or 16 bits, or is i32. The difference is taken in i32, and the
    product in f32. With an i32 scale the product is in i32 too, which is how an
    exact product of bytes is written.
  }];
  let arguments = (ins Kiln_IntegerTensor:$input, Kiln_NumberTensor:$scale,
                       Kiln_IntegerTensor:$zeroPoint);
  let results = (outs Kiln_NumberTensor:$result);
  let assemblyFormat = [{
    $input `,` $scale `,` $zeroPoint attr-dict `:` qualified(type($input)) `->`
    qualified(type($result))
  }];
  let hasVerifier = 1;
}

#endif // KILN_DIALECTS_KILN_IR_QUANTIZATIONOPS_TD
