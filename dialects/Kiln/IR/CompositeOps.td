//===- CompositeOps.td - Ops that carry a decomposition -------------------===//

#ifndef KILN_DIALECTS_KILN_IR_COMPOSITEOPS_TD
#define KILN_DIALECTS_KILN_IR_COMPOSITEOPS_TD

include "Kiln/IR/KilnBase.td"

// On f16 and bf16 a composite computes in f32, and rounds only its result.

class Kiln_CompositeOp<string mnemonic, list<Trait> traits = []>
    : Kiln_Op<mnemonic, !listconcat([Pure, Kiln_Composite], traits)> {
  let results = (outs Kiln_FloatTensor:$result);
  let hasVerifier = 1;
}

class Kiln_NormalizingOp<string mnemonic, string text>
    : Kiln_CompositeOp<mnemonic, [SameOperandsAndResultType]> {
  let summary = text;
  let arguments = (ins Kiln_FloatTensor:$input, DenseI64ArrayAttr:$axes);
  let assemblyFormat =
      "$input `along` $axes attr-dict `:` qualified(type($result))";
}

def Kiln_SoftmaxOp : Kiln_NormalizingOp<"softmax",
    "exp(x - max(x)) / sum(exp(x - max(x))) over some axes">;

def Kiln_LogSoftmaxOp : Kiln_NormalizingOp<"log_softmax",
    "x - max(x) - log(sum(exp(x - max(x)))) over some axes">;

def Kiln_LayerNormOp : Kiln_NormalizingOp<"layer_norm",
    "(x - mean(x)) / sqrt(variance(x) + epsilon) over some axes"> {
  let description = [{
    Scale and bias are ordinary ops after it, so this also serves instance and
    group norm.
  }];
  let arguments = (ins Kiln_FloatTensor:$input, DenseI64ArrayAttr:$axes,
                       F64Attr:$epsilon);
  let assemblyFormat = [{
    $input `along` $axes `epsilon` $epsilon attr-dict `:`
    qualified(type($result))
  }];
}

def Kiln_BatchNormOp : Kiln_CompositeOp<"batch_norm", [
    AllTypesMatch<["input", "result"]>,
    AllTypesMatch<["scale", "bias", "mean", "variance"]>]> {
  let summary = "(x - mean) / sqrt(variance + epsilon) * scale + bias";
  let description = [{
    The four statistics are vectors along `axis`, of the input's element type.
  }];
  let arguments = (ins Kiln_FloatTensor:$input, Kiln_FloatTensor:$scale,
                       Kiln_FloatTensor:$bias, Kiln_FloatTensor:$mean,
                       Kiln_FloatTensor:$variance, Kiln_Axis:$axis,
                       F64Attr:$epsilon);
  let assemblyFormat = [{
    $input `,` $scale `,` $bias `,` $mean `,` $variance `along` $axis `epsilon`
    $epsilon attr-dict `:` qualified(type($input)) `,` qualified(type($scale))
  }];
}

def Kiln_GeluOp : Kiln_CompositeOp<"gelu",
                                   [Kiln_Elementwise, SameOperandsAndResultType]> {
  let summary = "x * (1 + erf(x / sqrt(2))) / 2";
  let description = [{
    With `approximate`, the erf is `tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))`.
  }];
  let arguments = (ins Kiln_FloatTensor:$input, UnitAttr:$approximate);
  let assemblyFormat = [{
    $input (`approximate` $approximate^)? attr-dict `:` qualified(type($result))
  }];
  let hasVerifier = 0;
}

def Kiln_AttentionOp : Kiln_CompositeOp<"attention"> {
  let summary = "softmax(query . key^T * scale + bias) . value";
  let description = [{
    `query` is `[b, m, d]`, `key` is `[b, n, d]`, `value` is `[b, n, e]`, `bias`
    is `[b, m, n]` and the result is `[b, m, e]`, where `b` is zero or more axes.
    With `zero_nan`, a softmax weight that is NaN counts as zero, which is how
    exporters guard a row whose keys are all masked.
  }];
  let arguments = (ins Kiln_FloatTensor:$query, Kiln_FloatTensor:$key,
                       Kiln_FloatTensor:$value,
                       Optional<Kiln_FloatTensor>:$bias, F64Attr:$scale,
                       UnitAttr:$zeroNan);
  let assemblyFormat = [{
    $query `,` $key `,` $value (`bias` $bias^)? `scale` $scale
    (`zero_nan` $zeroNan^)? attr-dict `:` functional-type(operands, results)
  }];
}

#endif // KILN_DIALECTS_KILN_IR_COMPOSITEOPS_TD
