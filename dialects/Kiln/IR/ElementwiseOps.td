//===- ElementwiseOps.td - Ops on each element ----------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_ELEMENTWISEOPS_TD
#define KILN_DIALECTS_KILN_IR_ELEMENTWISEOPS_TD

include "Kiln/IR/KilnBase.td"

// On f16 and bf16 these ops compute in f32 and round the result. Integer
// arithmetic wraps.

class Kiln_UnaryOp<string mnemonic, Type type, string text>
    : Kiln_Op<mnemonic, [Pure, Kiln_Elementwise, SameOperandsAndResultType]> {
  let summary = text;
  let arguments = (ins type:$input);
  let results = (outs type:$result);
  let assemblyFormat = "$input attr-dict `:` qualified(type($result))";
}

class Kiln_BinaryOp<string mnemonic, Type type, string text,
                    list<Trait> traits = []>
    : Kiln_Op<mnemonic, !listconcat(
        [Pure, Kiln_Elementwise, SameOperandsAndResultType], traits)> {
  let summary = text;
  let arguments = (ins type:$lhs, type:$rhs);
  let results = (outs type:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` qualified(type($result))";
}

class Kiln_MathOp<string mnemonic, string text>
    : Kiln_UnaryOp<mnemonic, Kiln_FloatTensor, text>;

let hasFolder = 1 in {
def Kiln_NegOp : Kiln_UnaryOp<"neg", Kiln_NumberTensor, "Negation">;
def Kiln_NotOp : Kiln_UnaryOp<"not", Kiln_BitsTensor, "Inverts every bit">;
}
def Kiln_AbsOp : Kiln_UnaryOp<"abs", Kiln_NumberTensor, "Absolute value">;
def Kiln_FloorOp : Kiln_MathOp<"floor", "Rounds down">;
def Kiln_CeilOp : Kiln_MathOp<"ceil", "Rounds up">;
def Kiln_RoundOp : Kiln_MathOp<"round", "Rounds to nearest, ties to even">;
def Kiln_SqrtOp : Kiln_MathOp<"sqrt", "Square root">;
def Kiln_ExpOp : Kiln_MathOp<"exp", "Exponential">;
def Kiln_Expm1Op : Kiln_MathOp<"expm1", "exp(x) - 1, accurate near zero">;
def Kiln_LogOp : Kiln_MathOp<"log", "Natural logarithm">;
def Kiln_Log1pOp : Kiln_MathOp<"log1p", "log(1 + x), accurate near zero">;
def Kiln_SigmoidOp : Kiln_MathOp<"sigmoid", "1 / (1 + exp(-x))">;
def Kiln_ErfOp : Kiln_MathOp<"erf", "Error function">;
def Kiln_SinOp : Kiln_MathOp<"sin", "Sine">;
def Kiln_CosOp : Kiln_MathOp<"cos", "Cosine">;
def Kiln_TanOp : Kiln_MathOp<"tan", "Tangent">;
def Kiln_AsinOp : Kiln_MathOp<"asin", "Inverse sine">;
def Kiln_AcosOp : Kiln_MathOp<"acos", "Inverse cosine">;
def Kiln_AtanOp : Kiln_MathOp<"atan", "Inverse tangent">;
def Kiln_SinhOp : Kiln_MathOp<"sinh", "Hyperbolic sine">;
def Kiln_CoshOp : Kiln_MathOp<"cosh", "Hyperbolic cosine">;
def Kiln_TanhOp : Kiln_MathOp<"tanh", "Hyperbolic tangent">;
def Kiln_AsinhOp : Kiln_MathOp<"asinh", "Inverse hyperbolic sine">;
def Kiln_AcoshOp : Kiln_MathOp<"acosh", "Inverse hyperbolic cosine">;
def Kiln_AtanhOp : Kiln_MathOp<"atanh", "Inverse hyperbolic tangent">;

let hasFolder = 1 in {
def Kiln_AddOp : Kiln_BinaryOp<"add", Kiln_NumberTensor, "Sum", [Commutative]>;
def Kiln_SubOp : Kiln_BinaryOp<"sub", Kiln_NumberTensor, "Difference">;
def Kiln_MulOp
    : Kiln_BinaryOp<"mul", Kiln_NumberTensor, "Product", [Commutative]>;
def Kiln_DivOp : Kiln_BinaryOp<"div", Kiln_NumberTensor, "Quotient"> {
  let description = [{
    Integer division rounds toward zero, and gives zero for a zero divisor.
  }];
}
def Kiln_AndOp
    : Kiln_BinaryOp<"and", Kiln_BitsTensor, "Bitwise and", [Commutative]>;
def Kiln_OrOp
    : Kiln_BinaryOp<"or", Kiln_BitsTensor, "Bitwise or", [Commutative]>;
}
def Kiln_XorOp : Kiln_BinaryOp<"xor", Kiln_BitsTensor, "Bitwise exclusive or",
                               [Commutative]>;
def Kiln_RemOp : Kiln_BinaryOp<"rem", Kiln_NumberTensor, "Remainder"> {
  let description = [{
    Has the sign of `lhs`, as C's `%` and `fmod`. For integers, a zero divisor
    gives zero.
  }];
}
def Kiln_PowOp : Kiln_BinaryOp<"pow", Kiln_NumberTensor, "Power"> {
  let description = [{
    As C's `pow` for floats. For integers, a negative exponent gives the exact
    result rounded toward zero, and zero for a zero base.
  }];
}
def Kiln_MaxOp : Kiln_BinaryOp<"max", Kiln_Tensor, "The larger operand"> {
  let description = [{
    NaN if either operand is. Of two zeros, either may be the result.
  }];
}
def Kiln_MinOp : Kiln_BinaryOp<"min", Kiln_Tensor, "The smaller operand"> {
  let description = [{
    NaN if either operand is. Of two zeros, either may be the result.
  }];
}
def Kiln_ShlOp : Kiln_BinaryOp<"shl", Kiln_IntegerTensor, "Left shift"> {
  let description = [{
    An amount that is negative, or not below the width, shifts every bit out.
  }];
}
def Kiln_ShrOp : Kiln_BinaryOp<"shr", Kiln_IntegerTensor, "Right shift"> {
  let description = [{
    Arithmetic for signed types. An amount that is negative, or not below the
    width, shifts every bit out.
  }];
}

def Kiln_CompareOp : Kiln_Op<"compare", [
    Pure, Kiln_Elementwise, SameTypeOperands,
    TypesMatchWith<"the result is bool", "lhs", "result",
                   "::kiln::getBoolTypeLike($_self)">]> {
  let summary = "Compares elements";
  let description = "Only `ne` is true when an operand is NaN.";
  let arguments = (ins Kiln_Predicate:$predicate, Kiln_Tensor:$lhs,
                       Kiln_Tensor:$rhs);
  let results = (outs Kiln_BoolTensor:$result);
  let assemblyFormat =
      "$predicate $lhs `,` $rhs attr-dict `:` qualified(type($lhs))";
}

def Kiln_SelectOp : Kiln_Op<"select", [
    Pure, Kiln_Elementwise, AllTypesMatch<["onTrue", "onFalse", "result"]>,
    TypesMatchWith<"the condition is bool", "result", "condition",
                   "::kiln::getBoolTypeLike($_self)">]> {
  let summary = "Chooses each element by a condition";
  let arguments = (ins Kiln_BoolTensor:$condition, Kiln_Tensor:$onTrue,
                       Kiln_Tensor:$onFalse);
  let results = (outs Kiln_Tensor:$result);
  let assemblyFormat = [{
    $condition `,` $onTrue `,` $onFalse attr-dict `:` qualified(type($result))
  }];
  let hasFolder = 1;
}

def Kiln_ConvertOp : Kiln_Op<"convert", [Pure, Kiln_Elementwise]> {
  let summary = "Changes the element type";
  let description = [{
    To bool: whether the value is not zero. Between integers: wraps. To a float:
    rounds to nearest, ties to even, by way of f32 for f16 and bf16. From a
    float to an integer: rounds toward zero and saturates, and NaN gives zero.
  }];
  let arguments = (ins Kiln_Tensor:$input);
  let results = (outs Kiln_Tensor:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input, "DType":$type), [{
    build($_builder, $_state, getTensorType(input).withDType(type), input);
  }]>];
  let assemblyFormat = [{
    $input attr-dict `:` qualified(type($input)) `->` qualified(type($result))
  }];
  let hasFolder = 1;
}

#endif // KILN_DIALECTS_KILN_IR_ELEMENTWISEOPS_TD
