//===- MathOps.cpp - Arithmetic, logic and casts --------------------------===//

#include "OpTable.h"
#include "QuantizedInputs.h"
#include "kiln/Builder/Arrays.h"
#include "kiln/Builder/Bits.h"

#include <cfloat>
#include <cmath>

using namespace kiln;
using namespace kiln::onnx;

template <typename Op>
static Expr importUnary(Node &node) {
  return apply<Op>(node.input(0));
}

template <typename Op>
static Expr importBinary(Node &node) {
  Expr lhs = node.input(0);
  return apply<Op>(lhs, node.input(1));
}

template <typename Op>
static Expr importVariadic(Node &node) {
  SmallVector<Expr> inputs = node.getInputs();
  Expr result = inputs.front();
  for (Expr input : llvm::drop_begin(inputs))
    result = apply<Op>(result, input);
  return result;
}

static Expr importComparison(Node &node, Predicate predicate) {
  Expr lhs = node.input(0);
  return compare(predicate, lhs, node.input(1));
}

Binding onnx::importAbs(Node &node) { return importUnary<AbsOp>(node); }
Binding onnx::importAcos(Node &node) { return importUnary<AcosOp>(node); }
Binding onnx::importAcosh(Node &node) { return importUnary<AcoshOp>(node); }
Binding onnx::importAsin(Node &node) { return importUnary<AsinOp>(node); }
Binding onnx::importAsinh(Node &node) { return importUnary<AsinhOp>(node); }
Binding onnx::importAtan(Node &node) { return importUnary<AtanOp>(node); }
Binding onnx::importAtanh(Node &node) { return importUnary<AtanhOp>(node); }
Binding onnx::importBitwiseNot(Node &node) { return importUnary<NotOp>(node); }
Binding onnx::importCeil(Node &node) { return importUnary<CeilOp>(node); }
Binding onnx::importCos(Node &node) { return importUnary<CosOp>(node); }
Binding onnx::importCosh(Node &node) { return importUnary<CoshOp>(node); }
Binding onnx::importErf(Node &node) { return importUnary<ErfOp>(node); }
Binding onnx::importExp(Node &node) { return importUnary<ExpOp>(node); }
Binding onnx::importExpm1(Node &node) { return importUnary<Expm1Op>(node); }
Binding onnx::importFloor(Node &node) { return importUnary<FloorOp>(node); }
Binding onnx::importLog(Node &node) { return importUnary<LogOp>(node); }
Binding onnx::importLog1p(Node &node) { return importUnary<Log1pOp>(node); }
Binding onnx::importNeg(Node &node) { return importUnary<NegOp>(node); }
Binding onnx::importNot(Node &node) { return importUnary<NotOp>(node); }
Binding onnx::importRound(Node &node) { return importUnary<RoundOp>(node); }
Binding onnx::importSin(Node &node) { return importUnary<SinOp>(node); }
Binding onnx::importSinh(Node &node) { return importUnary<SinhOp>(node); }
Binding onnx::importSqrt(Node &node) { return importUnary<SqrtOp>(node); }
Binding onnx::importTan(Node &node) { return importUnary<TanOp>(node); }

Binding onnx::importAdd(Node &node) { return importBinary<AddOp>(node); }
Binding onnx::importAnd(Node &node) { return importBinary<AndOp>(node); }
Binding onnx::importBitwiseAnd(Node &node) { return importBinary<AndOp>(node); }
Binding onnx::importBitwiseOr(Node &node) { return importBinary<OrOp>(node); }
Binding onnx::importBitwiseXor(Node &node) { return importBinary<XorOp>(node); }
Binding onnx::importMul(Node &node) { return importBinary<MulOp>(node); }
Binding onnx::importOr(Node &node) { return importBinary<OrOp>(node); }
Binding onnx::importSub(Node &node) { return importBinary<SubOp>(node); }
Binding onnx::importXor(Node &node) { return importBinary<XorOp>(node); }

Binding onnx::importMax(Node &node) { return importVariadic<MaxOp>(node); }
Binding onnx::importMin(Node &node) { return importVariadic<MinOp>(node); }
Binding onnx::importSum(Node &node) { return importVariadic<AddOp>(node); }

Binding onnx::importMean(Node &node) {
  return importVariadic<AddOp>(node) / node.getNumInputs();
}

Binding onnx::importEqual(Node &node) {
  return importComparison(node, Predicate::EQ);
}

Binding onnx::importGreater(Node &node) {
  return importComparison(node, Predicate::GT);
}

Binding onnx::importGreaterOrEqual(Node &node) {
  return importComparison(node, Predicate::GE);
}

Binding onnx::importLess(Node &node) {
  return importComparison(node, Predicate::LT);
}

Binding onnx::importLessOrEqual(Node &node) {
  return importComparison(node, Predicate::LE);
}

Binding onnx::importDiv(Node &node) {
  Expr result = importBinary<DivOp>(node);
  checkDivisor(node.input(1), product(result.getShape()));
  return result;
}

Binding onnx::importMod(Node &node) {
  Expr result = node.getFlag("fmod") ? importBinary<RemOp>(node)
                                     : modulo(node.input(0), node.input(1));
  checkDivisor(node.input(1), product(result.getShape()));
  return result;
}

Binding onnx::importPow(Node &node) {
  Expr base = node.input(0), exponent = node.input(1);
  DType type = base.getDType();
  if (isFloat(exponent.getDType()) && exponent.getDType() != type)
    type = isFloat(type) ? std::max(type, exponent.getDType()) : DType::F64;
  base = convert(base, type);
  return apply<PowOp>(base, convert(exponent, type));
}

Binding onnx::importReciprocal(Node &node) { return 1 / node.input(0); }

Binding onnx::importSign(Node &node) { return sign(node.input(0)); }

Binding onnx::importBitShift(Node &node) {
  if (!node.has("direction"))
    fail("the attribute 'direction' is missing");
  return node.getChoice<bool>("direction", {{"LEFT", true}, {"RIGHT", false}})
             ? importBinary<ShlOp>(node)
             : importBinary<ShrOp>(node);
}

Binding onnx::importClip(Node &node) {
  Expr x = node.input(0);
  if (node.getOpset() < 11 || node.has("min") || node.has("max"))
    return clamp(x, node.getFloat("min", -FLT_MAX),
                 node.getFloat("max", FLT_MAX));
  if (node.hasInput(1))
    x = apply<MaxOp>(x, node.getScalar(1));
  if (node.hasInput(2))
    x = apply<MinOp>(x, node.getScalar(2));
  return x;
}

Binding onnx::importIsNaN(Node &node) { return isNaN(node.input(0)); }

Binding onnx::importIsInf(Node &node) {
  Expr x = node.input(0);
  bool negative = node.getFlag("detect_negative", true);
  bool positive = node.getFlag("detect_positive", true);
  if (!isFloat(x.getDType()) || (!negative && !positive))
    return node.getBuilder().splat(x.getShape(), DType::Bool, 0);
  if (negative && positive)
    return equal(apply<AbsOp>(x), HUGE_VAL);
  return equal(x, positive ? HUGE_VAL : -HUGE_VAL);
}

Binding onnx::importWhere(Node &node) {
  return where(node.input(0), node.input(1), node.input(2));
}

/// Packed integers are held as bytes already, so a cast to bytes needs an op of
/// its own, which `findPackedType` does not look through.
static Expr castInput(Node &node, DType type) {
  Expr x = node.input(0);
  return x.getDType() == type && findPackedType(node, x)
             ? node.getBuilder().create<StopGradientOp>(x.getValue())
             : convert(x, type);
}

// `saturate` and `round_mode` apply only to 8-bit floats, which are refused.
Binding onnx::importCast(Node &node) {
  return castInput(node, toDType(node.getInt("to"), "the result"));
}

Binding onnx::importCastLike(Node &node) {
  if (std::optional<PackedType> type = findPackedType(node, node.input(1)))
    fail("kiln cannot cast to integers of ", type->bits, " bits");
  return castInput(node, node.input(1).getDType());
}

Binding onnx::importBitCast(Node &node) {
  Expr x = node.input(0);
  DType type = toDType(node.getInt("to"), "the result");
  if (getByteSize(type) != getByteSize(x.getDType()))
    fail("the types must be as wide, but are ", x.getDType(), " and ", type);
  return bitcast(x, type);
}
