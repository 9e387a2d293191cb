//===- WinogradOps.td - The two ends of a Winograd convolution ------------===//

#ifndef KILN_DIALECTS_KILN_IR_WINOGRADOPS_TD
#define KILN_DIALECTS_KILN_IR_WINOGRADOPS_TD

include "Kiln/IR/KilnBase.td"

def Kiln_WinogradInputOp : Kiln_Op<"winograd_input", [Pure]> {
  let summary = "Cuts images into overlapping tiles, and transforms each";
  let description = [{
    `input` is `[n, h, w, c]`, and the result is `[a*a, n, rows, columns, c]`,
    where `a` is `tile + 2`. The a-by-a tile at row r and column s starts at
    `(r * tile, s * tile) - low`, and is zero outside the image. Each channel of
    it, d, becomes B . d . B^T.
  }];
  let arguments = (ins Kiln_FloatTensor:$input, Kiln_Axis:$tile,
                       Kiln_DimsAttr:$low);
  let results = (outs Kiln_FloatTensor:$result);
  let assemblyFormat = [{
    $input `tile` $tile `low` custom<DimsAttr>($low) attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Kiln_WinogradOutputOp : Kiln_Op<"winograd_output", [Pure]> {
  let summary = "Transforms tiles back, and lays them side by side";
  let description = [{
    `input` is `[a*a, n, rows, columns, k]`, and the result is `[n, h, w, k]`. Each
    channel of a tile, m, becomes the `tile`-by-`tile` outputs A . m . A^T. Those
    past the result's edges are dropped.
  }];
  let arguments = (ins Kiln_FloatTensor:$input, Kiln_Axis:$tile);
  let results = (outs Kiln_FloatTensor:$result);
  let assemblyFormat =
      "$input `tile` $tile attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

#endif // KILN_DIALECTS_KILN_IR_WINOGRADOPS_TD
