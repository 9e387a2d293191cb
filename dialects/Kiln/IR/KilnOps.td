//===- KilnOps.td - All ops of the kiln dialect ---------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_KILNOPS_TD
#define KILN_DIALECTS_KILN_IR_KILNOPS_TD

include "Kiln/IR/ElementwiseOps.td"
include "Kiln/IR/DataOps.td"
include "Kiln/IR/ReductionOps.td"
include "Kiln/IR/CompositeOps.td"
include "Kiln/IR/ControlFlowOps.td"
include "Kiln/IR/StateOps.td"
include "Kiln/IR/GradientOps.td"

//===----------------------------------------------------------------------===//
// Checks
//===----------------------------------------------------------------------===//

def Kiln_RequireOp : Kiln_Op<"require", [MemoryEffects<[MemWrite]>]> {
  let summary = "Fails the call unless two sizes compare as stated";
  let description = [{
    Runs as early in its block as its sizes are known, wherever it stands. In
    `message`, `{N}` stands for the value of `details[N]` and `{{` for `{`. The
    error also names the source node in the op's location.
  }];
  let arguments = (ins Kiln_DimAttr:$lhs, Kiln_Predicate:$predicate,
                       Kiln_DimAttr:$rhs, StrAttr:$message,
                       Kiln_DimsAttr:$details);
  let assemblyFormat = [{
    $predicate custom<DimAttr>($lhs) `,` custom<DimAttr>($rhs) `else` $message
    custom<DimsAttr>($details) attr-dict
  }];
}

def Kiln_CheckOp : Kiln_Op<"check", [MemoryEffects<[MemWrite]>]> {
  let summary = "Fails the call unless a scalar is true";
  let description = "`details` are i64 scalars for `message`, as in `require`.";
  let arguments = (ins Kiln_BoolTensor:$condition, StrAttr:$message,
                       Variadic<Kiln_IndexTensor>:$details);
  let assemblyFormat = [{
    $condition `else` $message `[` $details `]` attr-dict `:` type(operands)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Ops that only the last passes make
//===----------------------------------------------------------------------===//

def Kiln_PackOp : Kiln_InferredOp<"pack",
    (ins "::mlir::Value":$input, "int64_t":$batchRank, "int64_t":$width)> {
  let summary = "Cuts the last axis into panels";
  let description = [{
    `result[b, p, k, w] = input[b, k, p * width + w]`, or zero past the end,
    where `b` is `batchRank` axes and `k` is zero or more. A contraction reads a
    panel as one contiguous stream.
  }];
  let arguments = (ins Kiln_Tensor:$input, Kiln_Axis:$batchRank);
  let assemblyFormat = !strconcat("$input `batch` $batchRank", kUnaryTypes);
}

def Kiln_UnpackOp : Kiln_Op<"unpack", [Pure]> {
  let summary = "The inverse of `pack`";
  let description = [{
    Stands only as the second operand of a `dot` or `conv`, which then reads the
    panels in place. If there is one panel, views may come between.

    With `interleave` g, each g rows of a panel are stored column by column,
    which is what an instruction that sums g products at once reads.
  }];
  let arguments = (ins Kiln_Tensor:$input, Kiln_Axis:$batchRank,
                       DefaultValuedAttr<Kiln_Axis, "1">:$interleave);
  let results = (outs Kiln_Tensor:$result);
  let assemblyFormat = !strconcat("$input `batch` $batchRank", kUnaryTypes);
  let hasVerifier = 1;
}

def Kiln_FusionOp : Kiln_Op<"fusion", [
    Pure, IsolatedFromAbove, SingleBlockImplicitTerminator<"YieldOp">]> {
  let summary = "Ops that run as one kernel";
  let description = [{
    The body's arguments are `inputs`. Only they and the result are in memory.
  }];
  let arguments = (ins Variadic<Kiln_Tensor>:$inputs);
  let results = (outs Kiln_Tensor:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `(` $inputs `)` attr-dict `:` functional-type(operands, results) $region
  }];
  let hasVerifier = 1;
}

#endif // KILN_DIALECTS_KILN_IR_KILNOPS_TD
