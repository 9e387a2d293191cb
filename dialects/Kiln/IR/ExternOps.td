//===- ExternOps.td - Calls of the user's C functions ---------------------===//

#ifndef KILN_DIALECTS_KILN_IR_EXTERNOPS_TD
#define KILN_DIALECTS_KILN_IR_EXTERNOPS_TD

include "Kiln/IR/KilnBase.td"

def Kiln_ExternOp : Kiln_Op<"extern", [
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Calls a C function on the host";
  let description = [{
    `symbol` is a `kiln_custom_function`, which fills the results or fails the
    call. They must follow from `inputs` alone, since equal calls may be merged,
    and one may be repeated, or dropped if it is unused. A call with no results
    is always made.
  }];
  let arguments = (ins StrAttr:$symbol, Variadic<Kiln_Tensor>:$inputs);
  let results = (outs Variadic<Kiln_Tensor>:$results);
  let assemblyFormat = [{
    $symbol `(` $inputs `)` attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

#endif // KILN_DIALECTS_KILN_IR_EXTERNOPS_TD
