//===- SuppressOps.td - Non-maximum suppression ---------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_SUPPRESSOPS_TD
#define KILN_DIALECTS_KILN_IR_SUPPRESSOPS_TD

include "Kiln/IR/KilnBase.td"

def Kiln_F32Tensor : Kiln_TensorOf<"type == ::kiln::DType::F32", "f32 tensor">;

def Kiln_SuppressOp : Kiln_Op<"suppress", [Pure]> {
  let summary = "Keeps the boxes that overlap no better box that is kept";
  let description = [{
    `boxes` is `[g, n, 4]`, with the two low coordinates of a box before its two
    high ones. `scores`, `eligible` and the result are `[g, c, n]`, and `overlap`
    and `limit` are scalars. Each row visits its eligible boxes in the order of a
    descending `argsort` of their scores, until it has kept `limit`. It keeps a box
    unless its intersection over union with one that it has kept is above
    `overlap`. The result lists the positions of those, and then -1.

    It runs on the host, whatever the target.
  }];
  let arguments = (ins Kiln_F32Tensor:$boxes, Kiln_F32Tensor:$scores,
                       Kiln_BoolTensor:$eligible, Kiln_F32Tensor:$overlap,
                       Kiln_IndexTensor:$limit);
  let results = (outs Kiln_IndexTensor:$result);
  let assemblyFormat = [{
    $boxes `,` $scores `,` $eligible `above` $overlap `limit` $limit attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

#endif // KILN_DIALECTS_KILN_IR_SUPPRESSOPS_TD
