//===- AllReduceOps.td - Combining tensors across ranks -------------------===//

#ifndef KILN_DIALECTS_KILN_IR_ALLREDUCEOPS_TD
#define KILN_DIALECTS_KILN_IR_ALLREDUCEOPS_TD

include "Kiln/IR/KilnBase.td"

def Kiln_AllReduceOp : Kiln_Op<"all_reduce", [Pure, SameOperandsAndResultType]> {
  let summary = "Combines each element with its like on every other rank";
  let description = [{
    The elements are f32, f64 or i64, and the combiner is `add`, `max` or `min`.
    Every rank must reach the op with the same shape, and all get the same bits.
    With `lower`, an i64 sum takes only the ranks below this one, and so is zero
    on the first. The interpreter, and an instance on its own, are the only rank.

    A gradient is that of the sum of what all ranks differentiate, so the
    gradient of a sum is an `all_reduce` too.
  }];
  let arguments = (ins Kiln_Combiner:$combiner, Kiln_NumberTensor:$input,
                       UnitAttr:$lower);
  let results = (outs Kiln_NumberTensor:$result);
  let assemblyFormat =
      "$combiner $input (`lower` $lower^)? attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

#endif // KILN_DIALECTS_KILN_IR_ALLREDUCEOPS_TD
