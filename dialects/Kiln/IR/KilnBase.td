//===- KilnBase.td - The kiln dialect, its types and traits ---------------===//

#ifndef KILN_DIALECTS_KILN_IR_KILNBASE_TD
#define KILN_DIALECTS_KILN_IR_KILNBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Kiln_Dialect : Dialect {
  let name = "kiln";
  let cppNamespace = "::kiln";
  let summary = "Tensor dataflow with symbolic shapes";
  let description = [{
    A small set of primitives on immutable tensors, each with one meaning, and a
    few composites that good kernels and stable gradients need whole. Nothing
    broadcasts implicitly. Only `require`, `check` and `extern` can fail: every
    other op has a result for all operands.
  }];
  let dependentDialects = ["::mlir::func::FuncDialect"];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let extraClassDeclaration = [{
    /// The tensors that this context's `kiln.weight` ops name.
    WeightStore &getWeights() { return weights; }

    /// The names of the sizes that ops have defined in this context.
    ::llvm::StringSet<> &getSymbolNames() { return symbolNames; }

  private:
    ::llvm::StringSet<> symbolNames;
    void registerTypesAndAttributes();
    WeightStore weights;
  }];
}

//===----------------------------------------------------------------------===//
// Types and attributes
//===----------------------------------------------------------------------===//

def Kiln_Tensor : TypeDef<Kiln_Dialect, "Tensor"> {
  let mnemonic = "tensor";
  let summary = "tensor";
  let description = [{
    A tensor whose sizes are polynomials over the entry's open dimensions:
    `!kiln.tensor<[batch, 4*seq], f32>`. Elements are `i1` (bool), `i8` to `i64`
    (signed), `ui8` to `ui64`, `f16`, `bf16`, `f32` or `f64`. Zero is a valid
    size.
  }];
  let parameters = (ins ArrayRefParameter<"::kiln::Dim">:$shape,
                        "::mlir::Type":$elementType);
  let builders = [
    TypeBuilderWithInferredContext<(ins "::llvm::ArrayRef<Dim>":$shape,
                                        "::mlir::Type":$elementType), [{
      return $_get(elementType.getContext(), shape, elementType);
    }]>
  ];
  let assemblyFormat = "`<` custom<DimList>($shape) `,` $elementType `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    int64_t getRank() const { return getShape().size(); }
    Dim getDim(int64_t axis) const { return getShape()[axis]; }
    Dim getNumElements() const { return product(getShape()); }
    DType getDType() const;
    TensorType withShape(::llvm::ArrayRef<Dim> shape) const {
      return get(shape, getElementType());
    }
    TensorType withDType(DType type) const;
  }];
}

def Kiln_DimsAttr : AttrDef<Kiln_Dialect, "Dims"> {
  let mnemonic = "dims";
  let summary = "list of sizes";
  let parameters = (ins ArrayRefParameter<"::kiln::Dim">:$value);
  let assemblyFormat = "`<` custom<DimList>($value) `>`";
  let returnType = "::llvm::ArrayRef<::kiln::Dim>";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::kiln::DimsAttr::get($_builder.getContext(), $0)";
}

def Kiln_DimAttr : AttrDef<Kiln_Dialect, "Dim"> {
  let mnemonic = "dim";
  let summary = "size";
  let parameters = (ins "::kiln::Dim":$value);
  let assemblyFormat = "`<` custom<Dim>($value) `>`";
  let returnType = "::kiln::Dim";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::kiln::DimAttr::get($_builder.getContext(), $0)";
}

// An i64 attribute that reads as a signed number.
def Kiln_Axis : TypedSignlessIntegerAttrBase<I64, "int64_t", "axis or rank"> {
  let convertFromStorage = "$_self.getInt()";
}

class Kiln_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::kiln";
}

def Kiln_Predicate : Kiln_Enum<"Predicate", "comparison", [
  I32EnumAttrCase<"EQ", 0, "eq">, I32EnumAttrCase<"NE", 1, "ne">,
  I32EnumAttrCase<"LT", 2, "lt">, I32EnumAttrCase<"LE", 3, "le">,
  I32EnumAttrCase<"GT", 4, "gt">, I32EnumAttrCase<"GE", 5, "ge">]>;

def Kiln_Combiner : Kiln_Enum<"Combiner", "way to combine elements", [
  I32EnumAttrCase<"Add", 0, "add">, I32EnumAttrCase<"Mul", 1, "mul">,
  I32EnumAttrCase<"Max", 2, "max">, I32EnumAttrCase<"Min", 3, "min">]>;

class Kiln_TensorOf<string test, string summary> : Type<
    And<[Kiln_Tensor.predicate, CPred<
      "[](::kiln::DType type) { return " # test # "; }("
      "::llvm::cast<::kiln::TensorType>($_self).getDType())">]>,
    summary, "::kiln::TensorType">;

def Kiln_FloatTensor : Kiln_TensorOf<"::kiln::isFloat(type)", "float tensor">;
def Kiln_IntegerTensor
    : Kiln_TensorOf<"::kiln::isInteger(type)", "integer tensor">;
def Kiln_NumberTensor
    : Kiln_TensorOf<"type != ::kiln::DType::Bool", "integer or float tensor">;
def Kiln_BitsTensor
    : Kiln_TensorOf<"!::kiln::isFloat(type)", "bool or integer tensor">;
def Kiln_BoolTensor
    : Kiln_TensorOf<"type == ::kiln::DType::Bool", "bool tensor">;
def Kiln_IndexTensor
    : Kiln_TensorOf<"type == ::kiln::DType::I64", "i64 tensor">;

//===----------------------------------------------------------------------===//
// Traits and op classes
//===----------------------------------------------------------------------===//

class Kiln_Trait<string name> : NativeOpTrait<name> {
  let cppNamespace = "::kiln::trait";
}

// Each result element depends on the operands' elements at its own position.
def Kiln_Elementwise : Kiln_Trait<"Elementwise">;
// The result is the operand's data under other strides.
def Kiln_View : Kiln_Trait<"View">;
// The op has a decomposition into primitives.
def Kiln_Composite : Kiln_Trait<"Composite">;

class Kiln_Op<string mnemonic, list<Trait> traits = []>
    : Op<Kiln_Dialect, mnemonic, traits>;

// An op whose one result type follows from the builder's arguments `args`.
class Kiln_InferredOp<string mnemonic, dag args, list<Trait> traits = []>
    : Kiln_Op<mnemonic, !listconcat([Pure], traits)> {
  let results = (outs Kiln_Tensor:$result);
  let builders = [OpBuilder<args>];
  let hasVerifier = 1;
}

#endif // KILN_DIALECTS_KILN_IR_KILNBASE_TD
