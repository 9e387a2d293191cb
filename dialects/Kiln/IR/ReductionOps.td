//===- ReductionOps.td - Ops that combine elements ------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_REDUCTIONOPS_TD
#define KILN_DIALECTS_KILN_IR_REDUCTIONOPS_TD

include "Kiln/IR/KilnBase.td"

// The order in which these ops combine elements is the compiler's to choose.
// On f16 and bf16 they accumulate in f32.

def Kiln_ReduceOp : Kiln_InferredOp<"reduce",
    (ins "Combiner":$combiner, "::mlir::Value":$input,
         "::llvm::ArrayRef<int64_t>":$axes)> {
  let summary = "Combines the elements along some axes, and drops those axes";
  let description = [{
    `axes` is in increasing order. No elements give the combiner's identity: 0,
    1, or the type's lowest or highest value (an infinity, for floats). On bool,
    `max` is "any" and `min` is "all".
  }];
  let arguments = (ins Kiln_Combiner:$combiner, Kiln_Tensor:$input,
                       DenseI64ArrayAttr:$axes);
  let assemblyFormat = [{
    $combiner $input `along` $axes attr-dict `:` qualified(type($input)) `->`
    qualified(type($result))
  }];
  let hasFolder = 1;
}

def Kiln_CumulateOp : Kiln_Op<"cumulate", [Pure, SameOperandsAndResultType]> {
  let summary = "Combines each element with all before it along an axis";
  let arguments = (ins Kiln_Combiner:$combiner, Kiln_NumberTensor:$input,
                       Kiln_Axis:$axis);
  let results = (outs Kiln_NumberTensor:$result);
  let assemblyFormat =
      "$combiner $input `along` $axis attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Kiln_DotOp : Kiln_InferredOp<"dot",
    (ins "::mlir::Value":$lhs, "::mlir::Value":$rhs)> {
  let summary = "Batched matrix product";
  let description = [{
    `result[b, m, n]` is the sum over `k` of `lhs[b, m, k] * rhs[b, k, n]`, where
    `b` and `m` are zero or more axes, and `k` and `n` are one each.
  }];
  let arguments = (ins Kiln_NumberTensor:$lhs, Kiln_NumberTensor:$rhs);
  let assemblyFormat =
      "$lhs `,` $rhs attr-dict `:` functional-type(operands, results)";
  let extraClassDeclaration = [{
    int64_t getBatchRank() { return getRhs().getType().getRank() - 2; }
  }];
}

// Where a window lies on each spatial axis of a [batch, spatial..., channel]
// tensor. See `Window` for the meaning.
defvar kWindowArguments = (ins DenseI64ArrayAttr:$strides,
    DenseI64ArrayAttr:$dilations, Kiln_DimsAttr:$low, Kiln_DimsAttr:$high);
defvar kWindowFormat = [{
  `strides` $strides `dilations` $dilations `low` custom<DimsAttr>($low) `high`
  custom<DimsAttr>($high) attr-dict `:` functional-type(operands, results)
}];

def Kiln_ConvOp : Kiln_InferredOp<"conv",
    (ins "::mlir::Value":$input, "::mlir::Value":$filter,
         "const Window &":$window)> {
  let summary = "Grouped convolution with channels last";
  let description = [{
    `input` is `[batch, spatial..., groups * c]`, `filter` is
    `[groups, window..., c, f]` and the result is `[batch, spatial..., groups *
    f]`. Along each spatial axis, tap `t` of output `o` reads the input at
    `o * stride + t * dilation - low`, and zero outside it. `low` and `high` are
    not negative. The filter is not flipped. The product of padding and a filter
    value that is not finite may be left out of the sum.
  }];
  let arguments = !con(
      (ins Kiln_NumberTensor:$input, Kiln_NumberTensor:$filter),
      kWindowArguments);
  let assemblyFormat = !strconcat("$input `,` $filter", kWindowFormat);
  let extraClassDeclaration = "Window getWindow();";
}

def Kiln_PoolOp : Kiln_InferredOp<"pool",
    (ins "Combiner":$combiner, "::mlir::Value":$input,
         "::llvm::ArrayRef<int64_t>":$sizes, "const Window &":$window)> {
  let summary = "Combines the elements in each window, with channels last";
  let description = [{
    `input` and the result are `[batch, spatial..., channel]`. Windows of
    `sizes` taps lie as for `conv`. Taps outside the input are left out.
  }];
  let arguments = !con(
      (ins Kiln_Combiner:$combiner, Kiln_NumberTensor:$input,
           DenseI64ArrayAttr:$sizes),
      kWindowArguments);
  let assemblyFormat = !strconcat("$combiner $input `sizes` $sizes", kWindowFormat);
  let extraClassDeclaration = "Window getWindow();";
}

#endif // KILN_DIALECTS_KILN_IR_REDUCTIONOPS_TD
