//===- GradientOps.td - Ops that ask for derivatives ----------------------===//

#ifndef KILN_DIALECTS_KILN_IR_GRADIENTOPS_TD
#define KILN_DIALECTS_KILN_IR_GRADIENTOPS_TD

include "Kiln/IR/KilnBase.td"

// kiln-differentiate replaces these with ordinary ops, before any other rewrite.

def Kiln_GradientOp : Kiln_Op<"gradient", [Pure, AttrSizedOperandSegments]> {
  let summary = "Reverse mode: a vector-Jacobian product";
  let description = [{
    For each of `inputs`, the gradient of the sum of `outputs * seeds` by it, over
    all paths through the ops before this one. It is zero where there is no path.
  }];
  let arguments = (ins Variadic<Kiln_FloatTensor>:$outputs,
                       Variadic<Kiln_FloatTensor>:$seeds,
                       Variadic<Kiln_FloatTensor>:$inputs);
  let results = (outs Variadic<Kiln_FloatTensor>:$results);
  let assemblyFormat = [{
    `of` `(` $outputs `)` `seeds` `(` $seeds `)` `wrt` `(` $inputs `)` attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Kiln_TangentOp : Kiln_Op<"tangent", [Pure, AttrSizedOperandSegments]> {
  let summary = "Forward mode: a Jacobian-vector product";
  let description = [{
    For each of `outputs`, its derivative as `inputs` move along `directions`.
  }];
  let arguments = (ins Variadic<Kiln_FloatTensor>:$outputs,
                       Variadic<Kiln_FloatTensor>:$inputs,
                       Variadic<Kiln_FloatTensor>:$directions);
  let results = (outs Variadic<Kiln_FloatTensor>:$results);
  let assemblyFormat = [{
    `of` `(` $outputs `)` `wrt` `(` $inputs `)` `along` `(` $directions `)`
    attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

class Kiln_IdentityOp<string mnemonic, string text>
    : Kiln_Op<mnemonic, [Pure, SameOperandsAndResultType]> {
  let summary = text;
  let arguments = (ins Kiln_Tensor:$input);
  let results = (outs Kiln_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` qualified(type($result))";
}

def Kiln_StopGradientOp
    : Kiln_IdentityOp<"stop_gradient", "Its input, with no derivative">;

def Kiln_CustomGradientOp : Kiln_Op<"custom_gradient", [
    Pure, SingleBlock, AttrSizedOperandSegments]> {
  let summary = "Its values, with a gradient that the user defines";
  let description = [{
    The results are `values`, but gradients do not flow into the ops that computed
    those. Instead the body takes the gradient of each result and yields that of
    each of `inputs`. It may use any value from before this op.
  }];
  let arguments = (ins Variadic<Kiln_FloatTensor>:$values,
                       Variadic<Kiln_FloatTensor>:$inputs);
  let results = (outs Variadic<Kiln_FloatTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `(` $values `)` `wrt` `(` $inputs `)` attr-dict `:`
    functional-type(operands, results) $region
  }];
  let hasRegionVerifier = 1;
}

def Kiln_OpaqueOp
    : Kiln_IdentityOp<"opaque", "Its input, which no rewrite may look through"> {
  let description = [{
    Keeps an activation that is recomputed on purpose from being merged with the
    first one. Fusion removes it.
  }];
}

#endif // KILN_DIALECTS_KILN_IR_GRADIENTOPS_TD
