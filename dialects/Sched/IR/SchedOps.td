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
    the outputs, which are marked `sched.output`. Its `kiln.require` ops run
    before anything else. A kernel is a private `func.func` that takes flat
    memrefs and then indices.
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

def Sched_ConstantOp : Sched_Op<"constant", [Pure]> {
  let summary = "Read-only data from the weight store";
  let arguments = (ins StrAttr:$key);
  let results = (outs Sched_Buffer:$result);
  let assemblyFormat = "$key attr-dict `:` qualified(type($result))";
}

def Sched_AllocOp : Sched_Op<"alloc"> {
  let summary = "A temporary buffer, which lives from its first use to its last";
  let results = (outs Res<Sched_Buffer, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Sched_PlaceOp : Sched_Op<"place"> {
  let summary = "A temporary buffer with a place in the workspace";
  let description = [{
    Starts at the first aligned byte that is at least `offset` and past the end
    of every buffer in `after`, whose places depend on the open dimensions.
  }];
  let arguments = (ins Kiln_Axis:$offset, Variadic<Sched_Buffer>:$after);
  let results = (outs Res<Sched_Buffer, "", [MemAlloc]>:$result);
  let assemblyFormat = [{
    `at` $offset (`after` `(` $after^ `:` qualified(type($after)) `)`)?
    attr-dict `:` qualified(type($result))
  }];
  let hasVerifier = 1;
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

def Sched_CheckOp : Sched_Op<"check", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Fails the call unless a buffer holds true";
  let description = "As `kiln.check`, on buffers of one element.";
  let arguments = (ins Sched_Buffer:$condition, StrAttr:$message,
                       Variadic<Sched_Buffer>:$details);
  let assemblyFormat = [{
    $condition `else` $message `[` $details `]` attr-dict `:` type(operands)
  }];
}

#endif // KILN_DIALECTS_SCHED_IR_SCHEDOPS_TD
