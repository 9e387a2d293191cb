//===- CallOps.td - The host program's calls of C functions ---------------===//

#ifndef KILN_DIALECTS_SCHED_IR_CALLOPS_TD
#define KILN_DIALECTS_SCHED_IR_CALLOPS_TD

include "Sched/IR/SchedOps.td"

def Sched_CallOp : Sched_Op<"call", [AttrSizedOperandSegments]> {
  let summary = "Does a `kiln.extern`";
  let description = [{
    `signature` has the tensors that the function sees in the buffers.
  }];
  let arguments = (ins StrAttr:$symbol,
                       Arg<Variadic<Sched_Buffer>, "", [MemRead]>:$inputs,
                       Arg<Variadic<Sched_Buffer>, "", [MemWrite]>:$outputs,
                       TypeAttrOf<FunctionType>:$signature);
  let assemblyFormat = [{
    $symbol `(` $inputs `)` `into` `(` $outputs `)` `as` $signature attr-dict
    `:` functional-type($inputs, $outputs)
  }];
  let hasVerifier = 1;
}

#endif // KILN_DIALECTS_SCHED_IR_CALLOPS_TD
