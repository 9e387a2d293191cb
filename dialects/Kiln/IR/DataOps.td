//===- DataOps.td - Ops that make and move elements -----------------------===//

#ifndef KILN_DIALECTS_KILN_IR_DATAOPS_TD
#define KILN_DIALECTS_KILN_IR_DATAOPS_TD

include "Kiln/IR/KilnBase.td"

defvar kUnaryTypes = [{
  attr-dict `:` qualified(type($input)) `->` qualified(type($result))
}];

def Kiln_ConstantOp : Kiln_Op<"constant", [Pure, ConstantLike]> {
  let summary = "A small constant, or one value repeated";
  let description = [{
    `value` has the result's shape, or has rank 0 and fills a result of any
    shape. Large tensors are `weight`s.
  }];
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Kiln_Tensor:$result);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Kiln_WeightOp : Kiln_Op<"weight", [Pure]> {
  let summary = "A constant held in the weight store";
  let arguments = (ins StrAttr:$key);
  let results = (outs Kiln_Tensor:$result);
  let assemblyFormat = "$key attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Kiln_SizeOp : Kiln_Op<"size", [Pure]> {
  let summary = "The value of a symbolic size, as an i64 scalar";
  let arguments = (ins Kiln_DimAttr:$value);
  let results = (outs Kiln_IndexTensor:$result);
  let builders = [OpBuilder<(ins "Dim":$value), [{
    build($_builder, $_state, TensorType::get({}, $_builder.getI64Type()),
          value);
  }]>];
  let assemblyFormat =
      "custom<DimAttr>($value) attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Kiln_IotaOp : Kiln_Op<"iota", [Pure]> {
  let summary = "The i64 vector 0, 1, 2, ...";
  let results = (outs Kiln_IndexTensor:$result);
  let builders = [OpBuilder<(ins "Dim":$size), [{
    build($_builder, $_state, TensorType::get(size, $_builder.getI64Type()));
  }]>];
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Kiln_BroadcastOp : Kiln_Op<"broadcast", [Pure, Kiln_View]> {
  let summary = "Repeats a tensor along new axes";
  let description = [{
    `axes` lists, in increasing order, the result axes that are new; the others
    are those of `input`, unchanged. An axis of size 1 is never stretched
    (reshape it away first), so the meaning does not depend on the value that a
    symbol takes at run time.
  }];
  let arguments = (ins Kiln_Tensor:$input, DenseI64ArrayAttr:$axes);
  let results = (outs Kiln_Tensor:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input,
                                 "::llvm::ArrayRef<Dim>":$shape,
                                 "::llvm::ArrayRef<int64_t>":$axes), [{
    build($_builder, $_state, getTensorType(input).withShape(shape), input,
          axes);
  }]>];
  let assemblyFormat = !strconcat("$input `along` $axes", kUnaryTypes);
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Kiln_ReshapeOp : Kiln_Op<"reshape", [Pure, Kiln_View]> {
  let summary = "The same elements, in row-major order, under another shape";
  let description = [{
    The two shapes have as many elements. Where that is not provable, a
    `require` establishes it.
  }];
  let arguments = (ins Kiln_Tensor:$input);
  let results = (outs Kiln_Tensor:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input,
                                 "::llvm::ArrayRef<Dim>":$shape), [{
    build($_builder, $_state, getTensorType(input).withShape(shape), input);
  }]>];
  let assemblyFormat = !strconcat("$input", kUnaryTypes);
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Kiln_TransposeOp : Kiln_InferredOp<"transpose",
    (ins "::mlir::Value":$input, "::llvm::ArrayRef<int64_t>":$permutation),
    [Kiln_View]> {
  let summary = "Reorders axes";
  let description = "Axis `i` of the result is axis `permutation[i]` of `input`.";
  let arguments = (ins Kiln_Tensor:$input, DenseI64ArrayAttr:$permutation);
  let assemblyFormat = !strconcat("$input `by` $permutation", kUnaryTypes);
  let hasFolder = 1;
}

def Kiln_SliceOp : Kiln_Op<"slice", [Pure, Kiln_View]> {
  let summary = "Takes evenly spaced elements along each axis";
  let description = [{
    Element `i` along an axis is the input's element `start + i * step`, which
    is in range. A step is not zero, and may be negative.
  }];
  let arguments = (ins Kiln_Tensor:$input, Kiln_DimsAttr:$starts,
                       DenseI64ArrayAttr:$steps);
  let results = (outs Kiln_Tensor:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input,
                                 "::llvm::ArrayRef<Dim>":$starts,
                                 "::llvm::ArrayRef<Dim>":$sizes,
                                 "::llvm::ArrayRef<int64_t>":$steps), [{
    build($_builder, $_state, getTensorType(input).withShape(sizes), input,
          starts, steps);
  }]>];
  let assemblyFormat =
      !strconcat("$input `from` custom<DimsAttr>($starts) `step` $steps", kUnaryTypes);
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Kiln_PadOp : Kiln_InferredOp<"pad",
    (ins "::mlir::Value":$input, "::mlir::Value":$value,
         "::llvm::ArrayRef<Dim>":$low, "::llvm::ArrayRef<Dim>":$high)> {
  let summary = "Surrounds a tensor with a scalar";
  let description = [{
    Adds `low` elements before and `high` after along each axis. Neither is
    negative.
  }];
  let arguments = (ins Kiln_Tensor:$input, Kiln_Tensor:$value,
                       Kiln_DimsAttr:$low, Kiln_DimsAttr:$high);
  let assemblyFormat = [{
    $input `,` $value `low` custom<DimsAttr>($low) `high`
    custom<DimsAttr>($high) attr-dict `:` functional-type(operands, results)
  }];
  let hasFolder = 1;
}

def Kiln_ConcatOp : Kiln_InferredOp<"concat",
    (ins "::mlir::ValueRange":$inputs, "int64_t":$axis)> {
  let summary = "Joins tensors along an axis";
  let arguments = (ins Variadic<Kiln_Tensor>:$inputs, Kiln_Axis:$axis);
  let assemblyFormat =
      "$inputs `along` $axis attr-dict `:` functional-type(operands, results)";
  let hasFolder = 1;
}

def Kiln_GatherOp : Kiln_InferredOp<"gather",
    (ins "::mlir::Value":$input, "::mlir::Value":$indices, "int64_t":$axis,
         "int64_t":$batchRank)> {
  let summary = "Looks up slices along an axis";
  let description = [{
    `result[b, p, i, q] = input[b, p, indices[b, i], q]`, where each letter is
    zero or more axes, `b` is `batchRank` of them, and `b, p` is `axis` of them.
    Indices are clamped to the axis, so an importer puts a `check` first. An
    empty axis gives zeros.
  }];
  let arguments = (ins Kiln_Tensor:$input, Kiln_IndexTensor:$indices,
                       Kiln_Axis:$axis, Kiln_Axis:$batchRank);
  let assemblyFormat = [{
    $input `[` $indices `]` `along` $axis `batch` $batchRank attr-dict `:`
    functional-type(operands, results)
  }];
}

def Kiln_ScatterOp : Kiln_Op<"scatter",
                             [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Updates slices along an axis";
  let description = [{
    The inverse of `gather`: the result is `input`, with `updates[b, p, i, q]`
    written to `[b, p, indices[b, i], q]`, or combined with what is there if
    there is a `combiner`. Updates apply in the order of `i`. One whose index is
    out of range is dropped, so an importer puts a `check` first.
  }];
  let arguments = (ins Kiln_Tensor:$input, Kiln_IndexTensor:$indices,
                       Kiln_Tensor:$updates, Kiln_Axis:$axis,
                       Kiln_Axis:$batchRank,
                       OptionalAttr<Kiln_Combiner>:$combiner);
  let results = (outs Kiln_Tensor:$result);
  let assemblyFormat = [{
    $input `[` $indices `]` `,` $updates (`with` $combiner^)? `along` $axis
    `batch` $batchRank attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Kiln_ArgSortOp : Kiln_InferredOp<"argsort",
    (ins "::mlir::Value":$input, "bool":$descending)> {
  let summary = "The i64 positions that sort the last axis";
  let description = [{
    Equal elements keep their order. NaN is larger than every number.
  }];
  let arguments = (ins Kiln_NumberTensor:$input, UnitAttr:$descending);
  let assemblyFormat = !strconcat("$input (`descending` $descending^)?", kUnaryTypes);
}

#endif // KILN_DIALECTS_KILN_IR_DATAOPS_TD
