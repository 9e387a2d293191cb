//===- StateOps.td - Variables --------------------------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_STATEOPS_TD
#define KILN_DIALECTS_KILN_IR_STATEOPS_TD

include "Kiln/IR/KilnBase.td"
include "mlir/IR/SymbolInterfaces.td"

def Kiln_VariableOp : Kiln_Op<"variable", [Symbol, HasParent<"::mlir::ModuleOp">]> {
  let summary = "A tensor that an instance keeps from call to call";
  let description = [{
    Starts filled with the scalar `fill`, or without one as the stored weight of
    the same name. An `internal` variable belongs to an optimizer or a random
    number generator: it is in a checkpoint, but is not one of the model's
    weights. No pass removes or reorders variables.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<Kiln_Tensor>:$type,
                       OptionalAttr<ElementsAttr>:$fill, UnitAttr:$internal);
  let assemblyFormat = [{
    (`internal` $internal^)? $sym_name `:` $type (`=` $fill^)? attr-dict
  }];
  let hasVerifier = 1;
}

def Kiln_ReadOp : Kiln_Op<"read", [
    MemoryEffects<[MemRead]>, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The value that a variable has now";
  let arguments = (ins FlatSymbolRefAttr:$variable);
  let results = (outs Kiln_Tensor:$result);
  let assemblyFormat = "$variable attr-dict `:` qualified(type($result))";
}

def Kiln_WriteOp : Kiln_Op<"write", [
    MemoryEffects<[MemWrite]>, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Gives a variable a new value";
  let description = [{
    Later reads see it. A call that fails leaves every variable as it was.
  }];
  let arguments = (ins FlatSymbolRefAttr:$variable, Kiln_Tensor:$value);
  let assemblyFormat =
      "$variable `,` $value attr-dict `:` qualified(type($value))";
}

#endif // KILN_DIALECTS_KILN_IR_STATEOPS_TD
