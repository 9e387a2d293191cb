//===- SchedOps.td - The host program -------------------------------------===//

#ifndef KILN_DIALECTS_SCHED_IR_SCHEDOPS_TD
#define KILN_DIALECTS_SCHED_IR_SCHEDOPS_TD

include "Kiln/IR/KilnBase.td"
include "mlir/IR/SymbolInterfaces.td"

def Sched_Dialect : Dialect {
  let name = "sched";
  let cppNamespace = "::kiln::sched";
  let summary = "Buffers, and the kernels that run on them in order";
  let description = [{
    The host program, which knows no instruction set. An entry is a public
    `func.func` whose arguments are the caller's buffers: the inputs, and then
    the outputs, which are marked `sched.output`. A `kiln.require` in its own
    block that mentions only open dimensions runs before anything else. Other
    symbols are the program's to assign. A kernel is a private `func.func` that
    takes flat memrefs and then indices.

    Each buffer is on one device, and the arguments are on the host. A launch or
    copy runs on the device of the buffer that it writes, and every other op on
    the host. After `sched-insert-transfers`, only `send` and `recv` touch
    another device's buffer.
  }];
  let dependentDialects = ["::kiln::KilnDialect"];
  let useDefaultTypePrinterParser = 1;
}

def Sched_Buffer : TypeDef<Sched_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "buffer";
  let description = [{
    Memory with room for a tensor: `!sched.buffer<[batch, 64], f32>`. A kernel
    may read it under any shape.
  }];
  let parameters = (ins "::kiln::TensorType":$contents);
  let builders = [
    TypeBuilderWithInferredContext<(ins "::kiln::TensorType":$contents), [{
      return $_get(contents.getContext(), contents);
    }]>
  ];
  let assemblyFormat = "`` $contents";
  let extraClassDeclaration = [{
    Dim getByteSize() const {
      return getContents().getNumElements() *
             ::kiln::getByteSize(getContents().getDType());
    }
  }];
}

class Sched_Op<string mnemonic, list<Trait> traits = []>
    : Op<Sched_Dialect, mnemonic, traits>;

defvar kDevice = (ins DefaultValuedAttr<Kiln_Axis, "-1">:$device);
defvar kDeviceAndType =
    " (`on` `gpu` $device^)? attr-dict `:` qualified(type($result))";

def Sched_ConstantOp : Sched_Op<"constant", [Pure]> {
  let summary = "Read-only data from the weight store";
  let arguments = !con((ins StrAttr:$key), kDevice);
  let results = (outs Sched_Buffer:$result);
  let assemblyFormat = !strconcat("$key", kDeviceAndType);
}

def Sched_AllocOp : Sched_Op<"alloc"> {
  let summary = "A temporary buffer, which lives from its first use to its last";
  let arguments = kDevice;
  let results = (outs Res<Sched_Buffer, "", [MemAlloc]>:$result);
  let assemblyFormat = kDeviceAndType;
}

def Sched_PlaceOp : Sched_Op<"place"> {
  let summary = "A temporary buffer with a place in its device's workspace";
  let description = [{
    Starts at the first aligned byte that is at least `offset` and past the end
    of every buffer in `after`, whose places depend on the open dimensions.
  }];
  let arguments =
      !con((ins Kiln_Axis:$offset, Variadic<Sched_Buffer>:$after), kDevice);
  let results = (outs Res<Sched_Buffer, "", [MemAlloc]>:$result);
  let assemblyFormat = !strconcat([{
    `at` $offset (`after` `(` $after^ `:` qualified(type($after)) `)`)?
  }], kDeviceAndType);
  let hasVerifier = 1;
}

def Sched_SlotOp : Sched_Op<"slot"> {
  let summary = "A temporary buffer whose size depends on data";
  let description = "It has no memory until a `resize`, which takes slot `index`.";
  let arguments = !con((ins Kiln_Axis:$index), kDevice);
  let results = (outs Res<Sched_Buffer, "", [MemAlloc]>:$result);
  let assemblyFormat = !strconcat("$index", kDeviceAndType);
}

def Sched_VariableOp : Sched_Op<"variable", [Pure]> {
  let summary = "The instance's memory for the module's variable `index`";
  let arguments = !con((ins Kiln_Axis:$index), kDevice);
  let results = (outs Sched_Buffer:$result);
  let assemblyFormat = !strconcat("$index", kDeviceAndType);
}

def Sched_RowOp : Sched_Op<"row", [Pure]> {
  let summary = "One of the equal parts of a buffer";
  let arguments = (ins Sched_Buffer:$source, Kiln_DimAttr:$index);
  let results = (outs Sched_Buffer:$result);
  let assemblyFormat = [{
    $source `[` custom<DimAttr>($index) `]` attr-dict `:`
    functional-type(operands, results)
  }];
}

def Sched_ResizeOp : Sched_Op<"resize", [MemoryEffects<[MemWrite]>]> {
  let summary = "Makes room in a buffer whose size depends on data";
  let description = "The contents are lost. Fails the call if memory runs out.";
  let arguments = (ins Sched_Buffer:$buffer, Kiln_DimsAttr:$shape);
  let assemblyFormat = [{
    $buffer `to` custom<DimsAttr>($shape) attr-dict `:` qualified(type($buffer))
  }];
}

def Sched_CopyOp : Sched_Op<"copy"> {
  let summary = "Copies the first `bytes` of one buffer to another";
  let arguments = (ins Arg<Sched_Buffer, "", [MemRead]>:$source,
                       Arg<Sched_Buffer, "", [MemWrite]>:$target,
                       Kiln_DimAttr:$bytes);
  let assemblyFormat = [{
    $source `to` $target `bytes` custom<DimAttr>($bytes) attr-dict `:`
    type(operands)
  }];
}

def Sched_LaunchOp : Sched_Op<"launch", [
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel to its end";
  let description = [{
    The kernel's arguments are `inputs`, `output` and `sizes`. It may write only
    part of `output`. `reusable` lists the inputs that may be the same buffer as
    `output`, because the kernel reads each of their elements just before it
    writes the same one.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel,
                       Arg<Variadic<Sched_Buffer>, "", [MemRead]>:$inputs,
                       Arg<Sched_Buffer, "", [MemRead, MemWrite]>:$output,
                       Kiln_DimsAttr:$sizes, DenseI64ArrayAttr:$reusable);
  let assemblyFormat = [{
    $kernel `(` $inputs `)` `into` $output `sizes` custom<DimsAttr>($sizes)
    `reusable` $reusable attr-dict `:` functional-type($inputs, $output)
  }];
}

class Sched_TransferOp<string mnemonic> : Sched_Op<mnemonic> {
  let arguments = (ins Kiln_Axis:$channel,
                       Arg<Sched_Buffer, "", [MemRead]>:$source,
                       Arg<Sched_Buffer, "", [MemWrite]>:$target);
  let assemblyFormat = "$channel `,` $source `to` $target attr-dict `:` type(operands)";
}

def Sched_SendOp : Sched_TransferOp<"send"> {
  let summary = "Starts to copy a buffer to another device";
  let description = [{
    The copy goes on beside the ops that follow, up to the `recv` of the same
    `channel` in the same block. None of those writes `source` or touches
    `target`.
  }];
  let hasVerifier = 1;
}

def Sched_RecvOp : Sched_TransferOp<"recv"> {
  let summary = "Waits for a `send` to end";
}

def Sched_CheckOp : Sched_Op<"check", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Fails the call unless a buffer holds true";
  let description = "As `kiln.check`, on buffers of one element.";
  let arguments = (ins Sched_Buffer:$condition, StrAttr:$message,
                       Variadic<Sched_Buffer>:$details);
  let assemblyFormat = [{
    $condition `else` $message `[` $details `]` attr-dict `:` type(operands)
  }];
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

def Sched_AssignOp : Sched_Op<"assign", [MemoryEffects<[MemWrite]>]> {
  let summary = "Sets some symbols, all at once";
  let arguments = (ins StrArrayAttr:$symbols, Kiln_DimsAttr:$values);
  let assemblyFormat = "$symbols `=` custom<DimsAttr>($values) attr-dict";
}

def Sched_BindOp : Sched_Op<"bind", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Sets a symbol to the i64 in a buffer, as `kiln.bind` does";
  let arguments = (ins StrAttr:$symbol, Sched_Buffer:$value);
  let assemblyFormat = "$symbol `=` $value attr-dict `:` qualified(type($value))";
}

def Sched_AttentionOp : Sched_Op<"attention"> {
  let summary = "The body of a kernel that does a `kiln.attention`";
  let description = [{
    The operands are strided views of the kernel's buffers. In linalg this would
    be several ops, with the scores as a tensor between them.
  }];
  let arguments = (ins Arg<AnyStridedMemRef, "", [MemRead]>:$query,
                       Arg<AnyStridedMemRef, "", [MemRead]>:$key,
                       Arg<AnyStridedMemRef, "", [MemRead]>:$value,
                       Arg<Optional<AnyStridedMemRef>, "", [MemRead]>:$bias,
                       Arg<AnyStridedMemRef, "", [MemWrite]>:$output,
                       F64Attr:$scale, UnitAttr:$zeroNan);
  let assemblyFormat = [{
    $query `,` $key `,` $value (`bias` $bias^ `:` type($bias))? `scale` $scale
    (`zero_nan` $zeroNan^)? `into` $output attr-dict `:` type($query) `,`
    type($key) `,` type($value) `->` type($output)
  }];
}

def Sched_WinogradInputOp : Sched_Op<"winograd_input"> {
  let summary = "The body of a kernel that does a `kiln.winograd_input`";
  let arguments = (ins Arg<AnyStridedMemRef, "", [MemRead]>:$image,
                       Arg<AnyStridedMemRef, "", [MemWrite]>:$tiles,
                       Kiln_Axis:$tile, Index:$top, Index:$left);
  let assemblyFormat = [{
    $image `tile` $tile `low` $top `,` $left `into` $tiles attr-dict `:`
    type($image) `->` type($tiles)
  }];
}

def Sched_WinogradOutputOp : Sched_Op<"winograd_output"> {
  let summary = "A `kiln.winograd_output`, as an operand of its epilogue";
  let arguments = (ins Arg<AnyStridedMemRef, "", [MemRead]>:$tiles,
                       Kiln_Axis:$tile);
  let results = (outs AnyRankedTensor:$image);
  let assemblyFormat =
      "$tiles `tile` $tile attr-dict `:` type($tiles) `->` type($image)";
}

class Sched_RegionOp<string mnemonic> : Sched_Op<mnemonic, [
    NoRegionArguments, NoTerminator, SingleBlock]>;

def Sched_IfOp : Sched_RegionOp<"if"> {
  let summary = "Runs one of two regions, by the bool in a buffer";
  let arguments = (ins Sched_Buffer:$condition);
  let regions = (region SizedRegion<1>:$thenRegion, SizedRegion<1>:$elseRegion);
  let assemblyFormat = [{
    $condition attr-dict `:` qualified(type($condition)) $thenRegion `else`
    $elseRegion
  }];
}

def Sched_WhileOp : Sched_RegionOp<"while"> {
  let summary = "Repeats a region while a buffer holds true";
  let arguments = (ins Sched_Buffer:$condition);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat =
      "$condition attr-dict `:` qualified(type($condition)) $region";
}

def Sched_ForOp : Sched_RegionOp<"for"> {
  let summary = "Runs a region with `symbol` set to 0, 1, ... up to `count`";
  let arguments = (ins StrAttr:$symbol, Kiln_DimAttr:$count);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat =
      "$symbol `below` custom<DimAttr>($count) attr-dict-with-keyword $region";
}

//===----------------------------------------------------------------------===//
// Kernels that a GPU does in parallel, and a CPU as plain loops
//===----------------------------------------------------------------------===//

class Sched_SequentialOp<string mnemonic> : Sched_Op<mnemonic, [SingleBlock]> {
  let regions = (region SizedRegion<1>:$region);
}

def Sched_ScatterOp : Sched_SequentialOp<"scatter"> {
  let summary = "The body of a kernel that does a `kiln.scatter` in place";
  let description = [{
    `updates[b, p, i, q]` goes to `output[b, p, indices[b, i], q]`, in the order
    of `i`. The region gives the new element from the old one and the update.
  }];
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$indices,
                       Arg<AnyMemRef, "", [MemRead]>:$updates,
                       Arg<AnyMemRef, "", [MemRead, MemWrite]>:$output,
                       Index:$batches, Index:$outer, Index:$count, Index:$inner,
                       Index:$extent);
  let assemblyFormat = [{
    $updates `[` $batches `,` $outer `,` $count `,` $inner `]` `at` $indices
    `below` $extent `into` $output attr-dict `:` type($updates) `,`
    type($indices) `->` type($output) $region
  }];
}

def Sched_CumulateOp : Sched_SequentialOp<"cumulate"> {
  let summary = "The body of a kernel that does a `kiln.cumulate`";
  let description = [{
    Runs along the middle axis. The region combines two elements, and leaves the
    other as it is if one is `identity`.
  }];
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$input,
                       Arg<AnyMemRef, "", [MemWrite]>:$output,
                       Index:$outer, Index:$count, Index:$inner,
                       AnyType:$identity);
  let assemblyFormat = [{
    $input `[` $outer `,` $count `,` $inner `]` `from` $identity `into` $output
    attr-dict `:` type($input) `,` type($identity) `->` type($output) $region
  }];
}

def Sched_ArgSortOp : Sched_SequentialOp<"argsort"> {
  let summary = "The body of a kernel that does a `kiln.argsort`";
  let description = [{
    The region gives an element's key. Each row is put in the unsigned order of
    its keys, and equal ones keep their order.
  }];
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$input,
                       Arg<AnyMemRef, "", [MemRead, MemWrite]>:$output,
                       Index:$rows, Index:$count);
  let assemblyFormat = [{
    $input `[` $rows `,` $count `]` `into` $output attr-dict `:` type($input)
    `->` type($output) $region
  }];
}

def Sched_YieldOp : Sched_Op<"yield", [
    Pure, Terminator, ParentOneOf<["ScatterOp", "CumulateOp", "ArgSortOp"]>]> {
  let summary = "The result of a region of scalar ops";
  let arguments = (ins AnyType:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

#endif // KILN_DIALECTS_SCHED_IR_SCHEDOPS_TD
