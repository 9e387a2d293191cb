//===- Scalar.cpp - Elementwise ops in arith and math ---------------------===//
//
// Where arith leaves a result undefined (a zero divisor, a long shift, a float
// out of an integer's range), a select gives the one that kiln defines.
//
//===----------------------------------------------------------------------===//

#include "Scalar.h"

#include "Kiln/IR/BlockWeights.h"
#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Quantization.h"
#include "Kiln/IR/Rounding.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace kiln;
namespace arith = mlir::arith;
namespace math = mlir::math;

mlir::Type kiln::getScalarType(MLIRContext *context, DType type) {
  return isInteger(type)
             ? mlir::IntegerType::get(context, getByteSize(type) * 8)
             : getElementType(context, type);
}

mlir::Type kiln::getStorageType(MLIRContext *context, DType type) {
  return getScalarType(context, type == DType::Bool ? DType::I8 : type);
}

static Value emitNumber(ScalarBuilder &b, DType type, double value) {
  Tensor scalar(type, {});
  if (isFloat(type))
    scalar.setFromDouble(0, value);
  else
    scalar.setFromInteger(0, static_cast<int64_t>(value));
  return emitScalar(b, scalar);
}

static Value select(ScalarBuilder &b, Value condition, Value x, Value y) {
  return arith::SelectOp::create(b, condition, x, y);
}

Value kiln::emitScalar(ScalarBuilder &b, const Tensor &scalar) {
  mlir::Type type = getScalarType(b.getContext(), scalar.getDType());
  if (isFloat(scalar.getDType()))
    return arith::ConstantOp::create(
        b,
        toAttribute(b.getContext(), scalar).getSplatValue<mlir::TypedAttr>());
  return arith::ConstantOp::create(
      b, b.getIntegerAttr(type, llvm::APInt(type.getIntOrFloatBitWidth(),
                                            scalar.getAsInteger(0),
                                            /*isSigned=*/false,
                                            /*implicitTrunc=*/true)));
}

Value kiln::emitCompare(ScalarBuilder &b, Predicate predicate, DType type,
                        Value lhs, Value rhs) {
  using F = arith::CmpFPredicate;
  using I = arith::CmpIPredicate;
  static constexpr F floats[] = {F::OEQ, F::UNE, F::OLT,
                                 F::OLE, F::OGT, F::OGE};
  static constexpr I signeds[] = {I::eq, I::ne, I::slt, I::sle, I::sgt, I::sge};
  static constexpr I others[] = {I::eq, I::ne, I::ult, I::ule, I::ugt, I::uge};
  auto index = static_cast<size_t>(predicate);
  if (isFloat(type))
    return arith::CmpFOp::create(b, floats[index], lhs, rhs);
  return arith::CmpIOp::create(
      b, isSignedInteger(type) ? signeds[index] : others[index], lhs, rhs);
}

static Value compareWith(ScalarBuilder &b, Predicate predicate, DType type,
                         Value lhs, double rhs) {
  return emitCompare(b, predicate, type, lhs, emitNumber(b, type, rhs));
}

template <typename FloatOp, typename SignedOp, typename UnsignedOp = SignedOp>
static Value emitByType(ScalarBuilder &b, DType type, Value lhs, Value rhs) {
  if (isFloat(type))
    return FloatOp::create(b, lhs, rhs);
  if (isSignedInteger(type))
    return SignedOp::create(b, lhs, rhs);
  return UnsignedOp::create(b, lhs, rhs);
}

Value kiln::emitCombiner(ScalarBuilder &b, Combiner combiner, DType type,
                         Value lhs, Value rhs) {
  using namespace arith;
  switch (combiner) {
  case Combiner::Add:
    return emitByType<AddFOp, AddIOp>(b, type, lhs, rhs);
  case Combiner::Mul:
    return emitByType<MulFOp, MulIOp>(b, type, lhs, rhs);
  case Combiner::Max:
    return emitByType<MaximumFOp, MaxSIOp, MaxUIOp>(b, type, lhs, rhs);
  case Combiner::Min:
    return emitByType<MinimumFOp, MinSIOp, MinUIOp>(b, type, lhs, rhs);
  }
  llvm_unreachable("unknown combiner");
}

static Value emitFloatToInteger(ScalarBuilder &b, Value x, DType from,
                                DType to) {
  mlir::Type type = getScalarType(b.getContext(), to);
  bool isSigned = isSignedInteger(to);
  double limit = std::ldexp(1.0, int(getByteSize(to)) * 8 - isSigned);
  Value result = isSigned ? Value(arith::FPToSIOp::create(b, type, x))
                          : arith::FPToUIOp::create(b, type, x);
  result = select(b, compareWith(b, Predicate::GE, from, x, limit),
                  emitScalar(b, getIdentity(Combiner::Min, to)), result);
  result =
      select(b, compareWith(b, Predicate::LE, from, x, isSigned ? -limit : 0),
             emitScalar(b, getIdentity(Combiner::Max, to)), result);
  return select(b, emitCompare(b, Predicate::NE, from, x, x),
                emitNumber(b, to, 0), result);
}

static Value emitConvert(ScalarBuilder &b, Value x, DType from, DType to) {
  mlir::Type type = getScalarType(b.getContext(), to);
  if (from == to)
    return x;
  if ((isNarrowFloat(from) && to != DType::F32) ||
      (isNarrowFloat(to) && from != DType::F32))
    return emitConvert(b, emitConvert(b, x, from, DType::F32), DType::F32, to);
  if (to == DType::Bool)
    return compareWith(b, Predicate::NE, from, x, 0);
  if (isFloat(from) && !isFloat(to))
    return emitFloatToInteger(b, x, from, to);
  if (isFloat(to) && !isFloat(from))
    return isSignedInteger(from) ? Value(arith::SIToFPOp::create(b, type, x))
                                 : arith::UIToFPOp::create(b, type, x);
  if (type == x.getType())
    return x;
  if (type.getIntOrFloatBitWidth() < x.getType().getIntOrFloatBitWidth())
    return isFloat(to) ? Value(arith::TruncFOp::create(b, type, x))
                       : arith::TruncIOp::create(b, type, x);
  if (isFloat(to))
    return arith::ExtFOp::create(b, type, x);
  return isSignedInteger(from) ? Value(arith::ExtSIOp::create(b, type, x))
                               : arith::ExtUIOp::create(b, type, x);
}

Value kiln::fromStorage(ScalarBuilder &b, Value stored, DType type) {
  return type == DType::Bool ? emitConvert(b, stored, DType::U8, type) : stored;
}

Value kiln::toStorage(ScalarBuilder &b, Value value, DType type) {
  return type == DType::Bool ? emitConvert(b, value, type, DType::U8) : value;
}

Value kiln::combineStored(ScalarBuilder &b, Combiner combiner, DType type,
                          Value lhs, Value rhs) {
  // As bytes, the sum of two bools would not be a bool.
  Value combined = emitCombiner(
      b, combiner, type == DType::Bool ? DType::U8 : type, lhs, rhs);
  return toStorage(b, fromStorage(b, combined, type), type);
}

static Value emitNegate(ScalarBuilder &b, DType type, Value x) {
  if (isFloat(type))
    return arith::NegFOp::create(b, x);
  return arith::SubIOp::create(b, emitNumber(b, type, 0), x);
}

static Value emitDivide(ScalarBuilder &b, DType type, Value x, Value y,
                        bool remainder) {
  using namespace arith;
  auto divideBy = [&](Value divisor) {
    return remainder
               ? emitByType<RemFOp, RemSIOp, RemUIOp>(b, type, x, divisor)
               : emitByType<DivFOp, DivSIOp, DivUIOp>(b, type, x, divisor);
  };
  if (isFloat(type))
    return divideBy(y);
  // Dividing by 0, or the lowest value by -1, would trap.
  Value one = emitNumber(b, type, 1);
  Value isZero = compareWith(b, Predicate::EQ, type, y, 0);
  Value divisor = select(b, isZero, one, y), result;
  if (isSignedInteger(type)) {
    Value negates = compareWith(b, Predicate::EQ, type, y, -1);
    result = divideBy(select(b, negates, one, divisor));
    result = select(b, negates, emitNegate(b, type, result), result);
  } else {
    result = divideBy(divisor);
  }
  return select(b, isZero, emitNumber(b, type, 0), result);
}

static Value emitPower(ScalarBuilder &b, DType type, Value x, Value y) {
  if (isFloat(type))
    return math::PowFOp::create(b, x, y);
  Value one = emitNumber(b, type, 1);
  Value result = one, square = x, bits = y;
  for (int64_t i = 0; i < getByteSize(type) * 8; ++i) {
    Value isSet = arith::TruncIOp::create(b, b.getI1Type(), bits);
    result = select(b, isSet, arith::MulIOp::create(b, result, square), result);
    square = arith::MulIOp::create(b, square, square);
    bits = arith::ShRUIOp::create(b, bits, one);
  }
  if (!isSignedInteger(type))
    return result;
  Value isFraction = arith::AndIOp::create(
      b, compareWith(b, Predicate::LT, type, y, 0),
      compareWith(b, Predicate::NE, type, math::AbsIOp::create(b, x), 1));
  return select(b, isFraction, emitNumber(b, type, 0), result);
}

static Value emitShift(ScalarBuilder &b, DType type, Value x, Value amount,
                       bool left) {
  Value last = emitNumber(b, type, double(getByteSize(type) * 8 - 1));
  Value limited = arith::MinUIOp::create(b, amount, last);
  if (!left && isSignedInteger(type))
    return arith::ShRSIOp::create(b, x, limited);
  Value shifted = left ? Value(arith::ShLIOp::create(b, x, limited))
                       : arith::ShRUIOp::create(b, x, limited);
  return select(b, emitCompare(b, Predicate::EQ, type, amount, limited),
                shifted, emitNumber(b, type, 0));
}

/// `type` is that of the operands, and is not a narrow float.
static Value emitArithmetic(ScalarBuilder &b, Operation *op, DType type,
                            ValueRange operands) {
  Value x = operands.front(), y = operands.back();
  auto combine = [&](Combiner combiner) {
    return
        [&, combiner](auto) { return emitCombiner(b, combiner, type, x, y); };
  };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<AddOp>(combine(Combiner::Add))
      .Case<MulOp>(combine(Combiner::Mul))
      .Case<MaxOp>(combine(Combiner::Max))
      .Case<MinOp>(combine(Combiner::Min))
      .Case([&](SubOp) {
        return emitByType<arith::SubFOp, arith::SubIOp>(b, type, x, y);
      })
      .Case<DivOp, RemOp>(
          [&](auto) { return emitDivide(b, type, x, y, isa<RemOp>(op)); })
      .Case<ShlOp, ShrOp>(
          [&](auto) { return emitShift(b, type, x, y, isa<ShlOp>(op)); })
      .Case([&](PowOp) { return emitPower(b, type, x, y); })
      .Case([&](AndOp) { return arith::AndIOp::create(b, x, y); })
      .Case([&](OrOp) { return arith::OrIOp::create(b, x, y); })
      .Case([&](XorOp) { return arith::XOrIOp::create(b, x, y); })
      .Case([&](NotOp) {
        return arith::XOrIOp::create(b, x, emitNumber(b, type, -1));
      })
      .Case([&](NegOp) { return emitNegate(b, type, x); })
      .Case([&](AbsOp) -> Value {
        if (isFloat(type))
          return math::AbsFOp::create(b, x);
        return isSignedInteger(type) ? math::AbsIOp::create(b, x) : x;
      })
      .Case([&](CompareOp compare) {
        return emitCompare(b, compare.getPredicate(), type, x, y);
      })
      .Case([&](SigmoidOp) {
        Value one = emitNumber(b, type, 1);
        Value power = math::ExpOp::create(b, emitNegate(b, type, x));
        return arith::DivFOp::create(b, one,
                                     arith::AddFOp::create(b, one, power));
      })
      .Case([&](RoundOp) { return math::RoundEvenOp::create(b, x); })
      .Default([&](Operation *) {
        // Each of the rest has an op of the same name in the math dialect.
        std::string name = ("math." + op->getName().stripDialect()).str();
        return b
            .OpBuilder::create(b.getLoc(), b.getStringAttr(name), x,
                               x.getType())
            ->getResult(0);
      });
}

/// The operands are the weight's first bit in its word, and then the op's.
static Value emitBlockWeight(ScalarBuilder &b, DequantizeBlocksOp op,
                             ValueRange operands) {
  Value shift = emitConvert(b, operands[0], DType::I64, DType::I32);
  Value mask = emitNumber(b, DType::I32, (1 << op.getBits()) - 1);
  Value q = arith::AndIOp::create(
      b, arith::ShRUIOp::create(b, operands[1], shift), mask);
  Value zero = op.getZero() ? operands[3]
                            : emitNumber(b, DType::F32, double(op.getMiddle()));
  // The offset is the same for a whole block, so this is one multiply-add.
  Value scale = operands[2], offset = arith::MulFOp::create(b, zero, scale);
  auto fused = arith::FastMathFlags::contract;
  Value scaled = arith::MulFOp::create(
      b, emitConvert(b, q, DType::I32, DType::F32), scale, fused);
  return arith::SubFOp::create(b, scaled, offset, fused);
}

/// Adding this to an f32 rounds it to a whole number, and leaves that in the
/// lowest bits.
static constexpr double kRounder = 0x1.8p23;

/// Limits `x` before rounding it, which gives the same level since the limits
/// are whole. Each limit is one instruction that also takes care of NaN.
/// `PackedLevels` in the CPU's generators looks for these ops.
static Value emitQuantize(ScalarBuilder &b, QuantizeOp op,
                          ValueRange operands) {
  constexpr DType kReal = DType::F32;
  DType from = getDType(op.getInput()), to = op.getType().getDType();
  Value x = arith::DivFOp::create(b, emitConvert(b, operands[0], from, kReal),
                                  emitConvert(b, operands[1], from, kReal));
  std::optional<Tensor> known = getSplatValue(op.getZeroPoint());
  Value zero = known ? emitNumber(b, kReal, known->getAsDouble(0))
                     : emitConvert(b, operands[2], to, kReal);
  LevelRange levels = op.getLevelRange();
  for (auto [isWithin, level] : {std::pair(Predicate::GT, levels.lowest),
                                 {Predicate::LT, levels.highest}}) {
    Value limit = b.createOrFold<arith::SubFOp>(
        emitNumber(b, kReal, double(level)), zero);
    x = select(b, emitCompare(b, isWithin, kReal, x, limit), x, limit);
  }
  // An even zero point can go with the rounder, but an odd one would turn ties
  // the other way.
  bool isEven = known && known->getAsInteger(0) % 2 == 0;
  x = arith::AddFOp::create(
      b, x,
      emitNumber(b, kReal, kRounder + (isEven ? known->getAsDouble(0) : 0)));
  if (!isEven)
    x = arith::AddFOp::create(b, x, zero);
  return emitConvert(b, arith::BitcastOp::create(b, b.getI32Type(), x),
                     DType::I32, to);
}

/// If the first operand of `op` has been quantized in this kernel, its `level`
/// as an f32, without the way through bytes. Otherwise null.
static Value recallLevel(ScalarBuilder &b, Operation *op, Value level) {
  auto narrowed = level.getDefiningOp<arith::TruncIOp>();
  auto bits =
      narrowed ? narrowed.getIn().getDefiningOp<arith::BitcastOp>() : nullptr;
  if (!bits || !op->getOperand(0).getDefiningOp<QuantizeOp>())
    return {};
  return arith::SubFOp::create(b, bits.getIn(),
                               emitNumber(b, DType::F32, kRounder));
}

static Value emitDequantize(ScalarBuilder &b, DequantizeOp op,
                            ValueRange operands) {
  DType from = getDType(op.getInput()), to = op.getType().getDType();
  Value steps = isFloat(to) ? recallLevel(b, op, operands[0]) : Value();
  if (steps) {
    steps = arith::SubFOp::create(
        b, steps, emitConvert(b, operands[2], from, DType::F32));
  } else {
    steps =
        arith::SubIOp::create(b, emitConvert(b, operands[0], from, DType::I32),
                              emitConvert(b, operands[2], from, DType::I32));
    if (to == DType::I32)
      return arith::MulIOp::create(b, steps, operands[1]);
    steps = emitConvert(b, steps, DType::I32, DType::F32);
  }
  Value product = arith::MulFOp::create(
      b, steps, emitConvert(b, operands[1], to, DType::F32));
  return emitConvert(b, product, DType::F32, to);
}

Value kiln::emitElementwise(ScalarBuilder &b, Operation *op,
                            ValueRange operands) {
  if (auto weights = dyn_cast<DequantizeBlocksOp>(op))
    return emitBlockWeight(b, weights, operands);
  DType type = getDType(op->getOperand(0));
  DType resultType = getDType(op->getResult(0));
  if (isa<SelectOp>(op))
    return select(b, operands[0], operands[1], operands[2]);
  if (isa<ConvertOp>(op)) {
    if (resultType == DType::F32)
      if (Value level = recallLevel(b, op, operands[0]))
        return level;
    Value result = emitConvert(b, operands[0], type, resultType);
    if (auto narrowing = result.getDefiningOp<arith::TruncFOp>();
        narrowing && op->hasAttr(kMayFlushAttr))
      narrowing.setFastmath(arith::FastMathFlags::afn);
    return result;
  }
  if (auto quantize = dyn_cast<QuantizeOp>(op))
    return emitQuantize(b, quantize, operands);
  if (auto dequantize = dyn_cast<DequantizeOp>(op))
    return emitDequantize(b, dequantize, operands);
  if (type == DType::F32 && isa<AddOp, MulOp>(op) &&
      op->hasAttr(kMayFuseAttr)) {
    auto flags = arith::FastMathFlags::contract;
    if (isa<AddOp>(op))
      return arith::AddFOp::create(b, operands[0], operands[1], flags);
    return arith::MulFOp::create(b, operands[0], operands[1], flags);
  }
  if (!isNarrowFloat(type))
    return emitArithmetic(b, op, type, operands);

  SmallVector<Value> wide;
  for (Value operand : operands)
    wide.push_back(emitConvert(b, operand, type, DType::F32));
  Value result = emitArithmetic(b, op, DType::F32, wide);
  return resultType == type ? emitConvert(b, result, DType::F32, type) : result;
}
