//===- ControlFlowOps.td - Branches, loops and sizes from data ------------===//

#ifndef KILN_DIALECTS_KILN_IR_CONTROLFLOWOPS_TD
#define KILN_DIALECTS_KILN_IR_CONTROLFLOWOPS_TD

include "Kiln/IR/KilnBase.td"

// Regions may use any value from outside. A size that depends on data is a
// symbol that one op defines, under a name that is unique in the function. It is
// in scope from that op to the end of its block. Splat constants may stand
// anywhere, and take the sizes that hold where they are used.

def Kiln_BindOp : Kiln_Op<"bind", [MemoryEffects<[MemWrite]>]> {
  let summary = "Makes the value of an i64 scalar a symbolic size";
  let description = [{
    The value is clamped to the range of a symbol, so an importer puts a `check`
    first.
  }];
  let arguments = (ins StrAttr:$symbol, Kiln_IndexTensor:$value);
  let assemblyFormat = "$symbol `=` $value attr-dict `:` qualified(type($value))";
  let hasVerifier = 1;
}

// `binds` lists the symbols that the op defines. Each is a whole size of one of
// its results or of its body's arguments, and is the size of whatever tensor
// arrives there. Every other size agrees between the two ends.
class Kiln_RegionOp<string mnemonic, list<Trait> traits = []>
    : Kiln_Op<mnemonic, !listconcat([
        RecursiveMemoryEffects, SingleBlock,
        DeclareOpInterfaceMethods<MemoryEffectsOpInterface>], traits)> {
  let results = (outs Variadic<Kiln_Tensor>:$results);
  let hasRegionVerifier = 1;
}

defvar kBinds = (ins DefaultValuedAttr<StrArrayAttr, "{}">:$binds);
defvar kBindsFormat = [{
  (`binds` $binds^)? attr-dict `:` functional-type(operands, results)
}];

def Kiln_IfOp : Kiln_RegionOp<"if", [NoRegionArguments]> {
  let summary = "Runs one of two regions";
  let description = [{
    The other does nothing, and cannot fail. Where the branches yield different
    sizes, the result has a symbol in `binds`.
  }];
  let arguments = !con((ins Kiln_BoolTensor:$condition), kBinds);
  let regions = (region SizedRegion<1>:$thenRegion, SizedRegion<1>:$elseRegion);
  let assemblyFormat =
      !strconcat("$condition", kBindsFormat, "$thenRegion `else` $elseRegion");
}

def Kiln_WhileOp : Kiln_RegionOp<"while"> {
  let summary = "Repeats a region while a scalar is true";
  let description = [{
    `condition` decides whether there is a first trip. The body takes the carried
    values, which start as `inits`, and yields whether to go on and then their
    next values. The results are the last of those. A size that changes round the
    loop is one symbol in `binds` for the argument and another for the result.

    To keep a row from each trip, count the trips, `bind` the count, and `scan`.
  }];
  let arguments = !con(
      (ins Kiln_BoolTensor:$condition, Variadic<Kiln_Tensor>:$inits), kBinds);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat =
      !strconcat("$condition `carry` `(` $inits `)`", kBindsFormat, "$region");
}

def Kiln_ScanOp : Kiln_RegionOp<"scan", [AttrSizedOperandSegments]> {
  let summary = "Runs a region once for each row of some tensors";
  let description = [{
    Each of `inputs` has `length` rows along its first axis. The body takes the
    carried values, which start as `inits`, and then one row of each input. It
    yields their next values, and then one row of each stacked result. The results
    are the last carried values and then the stacks. With `reverse`, the trips
    visit the rows of both inputs and stacks from last to first. Carried sizes may
    change as in `while`; those of a row may not.
  }];
  let arguments = !con(
      (ins Kiln_DimAttr:$length, Variadic<Kiln_Tensor>:$inits,
           Variadic<Kiln_Tensor>:$inputs, UnitAttr:$reverse), kBinds);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = !strconcat([{
    custom<DimAttr>($length) (`reverse` $reverse^)? `carry` `(` $inits `)` `over`
    `(` $inputs `)`
  }], kBindsFormat, "$region");
}

def Kiln_YieldOp : Kiln_Op<"yield", [
    Pure, Terminator,
    ParentOneOf<["IfOp", "WhileOp", "ScanOp", "CustomGradientOp", "FusionOp"]>]> {
  let summary = "Gives a region's results";
  let arguments = (ins Variadic<Kiln_Tensor>:$values);
  let builders = [OpBuilder<(ins), [{ build($_builder, $_state, {}); }]>];
  let assemblyFormat = "attr-dict ($values^ `:` qualified(type($values)))?";
}

#endif // KILN_DIALECTS_KILN_IR_CONTROLFLOWOPS_TD
