//===- ExchangeOps.td - The host program's dealings with other ranks ------===//

#ifndef KILN_DIALECTS_SCHED_IR_EXCHANGEOPS_TD
#define KILN_DIALECTS_SCHED_IR_EXCHANGEOPS_TD

include "Sched/IR/SchedOps.td"

defvar kExchanged = (ins Kiln_Axis:$channel,
    Arg<Variadic<Sched_Buffer>, "", [MemRead, MemWrite]>:$buffers);

def Sched_ExchangeStartOp : Sched_Op<"exchange_start"> {
  let summary = "Starts a `kiln.all_reduce` of each buffer, in place";
  let description = [{
    The buffers are on the host. Each holds a tensor of one of `contents`, and
    has an `ExchangeKind` in `kinds`. The exchange goes on beside the ops that
    follow, up to the `exchange_wait` of the same `channel` in the same block.
    None of those touches the buffers.
  }];
  let arguments =
      !con(kExchanged, (ins TypeArrayAttr:$contents, DenseI64ArrayAttr:$kinds));
  let assemblyFormat = [{
    $channel `(` $buffers `)` `kinds` $kinds `as` $contents attr-dict `:`
    type($buffers)
  }];
  let hasVerifier = 1;
}

def Sched_ExchangeWaitOp : Sched_Op<"exchange_wait"> {
  let summary = "Waits for an `exchange_start` to end";
  let arguments = kExchanged;
  let assemblyFormat = "$channel `(` $buffers `)` attr-dict `:` type($buffers)";
}

def Sched_ExchangeAgreeOp
    : Sched_Op<"exchange_agree", [MemoryEffects<[MemWrite]>]> {
  let summary = "Fails the call unless every rank comes this far";
  let description = [{
    Ranks may work together only if they have the same `fingerprint`.
  }];
  let arguments = (ins I64Attr:$fingerprint);
  let assemblyFormat = "$fingerprint attr-dict";
}

#endif // KILN_DIALECTS_SCHED_IR_EXCHANGEOPS_TD
