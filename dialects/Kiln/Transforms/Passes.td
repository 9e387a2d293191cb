//===- Passes.td - Graph optimisation passes ------------------------------===//
//
// Rewrites keep NaN, infinity, signed zero and deliberate rounding, and take
// time linear in the size of the graph. The passes run on the module, since its
// functions share one weight store.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_DIALECTS_KILN_TRANSFORMS_PASSES_TD
#define KILN_DIALECTS_KILN_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

class Kiln_Pass<string name> : Pass<"kiln-" # name, "::mlir::ModuleOp">;

def PrunePass : Kiln_Pass<"prune"> {
  let summary = "Removes what cannot affect a call";
  let description = [{
    Erases unused ops, results and carried values, the `check`s and `require`s
    that always hold, and `write`s that change nothing. Frees the stored weights
    that no op or variable names any more.
  }];
}

def PromoteVariablesPass : Kiln_Pass<"promote-variables"> {
  let summary = "Turns reads and writes of variables into data flow";
  let description = [{
    A written value reaches later reads directly, through branches as a result
    and round loops as a carried value. Afterwards an entry reads each variable
    at most once, at the top of its block, and writes it at most once, just
    before it returns. So a call that fails has written nothing.
  }];
}

def HoistInvariantsPass : Kiln_Pass<"hoist-invariants"> {
  let summary = "Moves work that is the same on every trip out of a loop";
  let description = [{
    An op stays if it mentions a size that the loop defines, or if its shapes
    may be valid only thanks to a `require` in the body. Nothing leaves an `if`.
    Views cost nothing beside their readers, so they are copied, not moved.

    A `dot` of a `scan`'s input row with an invariant matrix becomes one `dot`
    of all the rows.
  }];
}

def DeduplicatePass : Kiln_Pass<"cse"> {
  let summary = "Computes each value and tests each condition once";
  let description = [{
    Merges equal ops, and small weights with equal contents. Erases a `check` or
    `require` whose condition is tested on every path to it.
  }];
}

def FoldConstantsPass : Kiln_Pass<"fold-constants"> {
  let summary = "Evaluates ops on constants in the interpreter";
  let description = [{
    A `broadcast`, `iota` or splat costs nothing in a kernel, so it is not
    stored, though the ops that read it fold. An op stays if its result would be
    large and much larger than the constants it comes from, or if it would take
    long to evaluate. A `pack` may grow by any factor. An `unpack` never folds,
    nor does a `dequantize` of 8 or 16 bits. A weight is freed as soon as its
    last user has folded.
  }];
}

def SimplifyPass : Kiln_Pass<"simplify"> {
  let summary = "Applies the folders and algebraic rewrites";
  let description = [{
    Merges chains of views, computes before broadcasting, replaces ops on empty
    tensors, and picks cheaper ops: a `slice` for a `gather`, products for a
    `pow`, a `conv`'s own padding for a `pad`. Replaces an `if` on a constant by
    its branch, and bypasses a loop that has no trips or leaves a value alone.
  }];
}

def ChooseLayoutsPass : Kiln_Pass<"choose-layouts"> {
  let summary = "Moves transposes and reshapes down the graph until they cancel";
  let description = [{
    Importers wrap each `conv` and `pool` in transposes. This runs the ops
    between them with channels last too, wherever that moves less data. Views
    that do not cancel still sink below elementwise ops, which can then fuse
    with the op that made their operand:

    ```
    dot -> reshape -> transpose -> mul    becomes
    dot -> mul -> reshape -> transpose
    ```
  }];
}

def RaiseCompositesPass : Kiln_Pass<"raise-composites"> {
  let summary = "Recognises spelled-out softmax, norms, GELU and attention";
  let description = [{
    Only where nothing else reads the intermediate values. Expects simplified IR
    with common subexpressions merged and the reshapes of "keep dimensions"
    cancelled by kiln-choose-layouts.
  }];
}

def RaiseMaskedAttentionPass : Kiln_Pass<"raise-masked-attention"> {
  let summary = "Recognises attention whose mask is a select";
  let description = [{
    Keras replaces masked scores by a huge negative number, and may zero their
    weights after the softmax. The mask becomes a bias, and a row that is all
    masked keeps its value. A masked score that is NaN or infinite then spoils
    its row, so this runs only for a GPU, where attention is one kernel.
  }];
}

def FoldBatchNormPass : Kiln_Pass<"fold-batch-norm"> {
  let summary = "Folds constant scales after a conv or dot into its weights";
  let description = [{
    A chain of `batch_norm`s and constant scales and shifts, each one value or
    one per channel, becomes scaled weights and at most one `add`. Runs after
    kiln-choose-layouts, and leaves the product of weights and scales to
    kiln-fold-constants. Weights of f16 and bf16 have too little range to scale.
  }];
}

def WidenNarrowFloatsPass : Kiln_Pass<"widen-narrow-floats"> {
  let summary = "Computes on f16 and bf16 in f32";
  let description = [{
    Afterwards narrow floats are only moved, selected, and converted to and from
    f32. Each op's result is still rounded to its type.
  }];
}

def DecomposeCompositesPass : Kiln_Pass<"decompose-composites"> {
  let summary = "Spells out composites in primitives";
  let description = [{
    A norm becomes reductions, elementwise ops on the reduced shape and
    broadcasts, with no reshape. Runs after kiln-widen-narrow-floats, so that
    intermediate values are not rounded to a narrow type.
  }];
}

def SplitReductionsPass : Kiln_Pass<"split-reductions"> {
  let summary = "Reduces long runs of elements in stages";
  let description = [{
    One task computes one element of a result, so a long reduction with few
    results is serial, and a long sum loses accuracy. This first reduces chunks
    of about a thousand elements. The chunks follow from the shape alone, so
    results do not depend on the number of threads. A reduction that is
    broadcast back, as in a norm, stays whole to fuse with its readers.

    On a GPU, a block does a row or a strip of columns. A reduction that would
    make few blocks with much work, such as a bias gradient or the statistics
    of a batch norm, is split even if it is broadcast back.
  }];
}

#endif // KILN_DIALECTS_KILN_TRANSFORMS_PASSES_TD
