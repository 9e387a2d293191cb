//===- Arithmetic.cpp - One op on scalars or vectors ----------------------===//

#include "kiln/Codegen/Common/Arithmetic.h"

#include "kiln/Codegen/Common/Vectors.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace mlir::arith;

namespace kiln::codegen {

Type getMachineType(Type type) {
  if (type.isIndex())
    return IntegerType::get(type.getContext(), 64);
  if (type.isF16() || type.isBF16())
    return IntegerType::get(type.getContext(), 16);
  return type;
}

Value emitConstant(Emitter &e, TypedAttr value) {
  Type type = getMachineType(value.getType());
  if (type == value.getType())
    return e.getConstant(value);
  auto real = dyn_cast<FloatAttr>(value);
  return e.getConstant(
      e.getIntegerAttr(type, real ? real.getValue().bitcastToAPInt()
                                  : cast<IntegerAttr>(value).getValue()));
}

namespace {
/// Shorthand for code on values of one shape, a scalar's or a vector's.
struct Formula {
  Formula(Emitter &e, Value like)
      : e(e), i16(withElementType(like.getType(), e.getI16Type())),
        i32(withElementType(like.getType(), e.getI32Type())),
        f16(withElementType(like.getType(), e.getF16Type())),
        f32(withElementType(like.getType(), e.getF32Type())),
        f64(withElementType(like.getType(), e.getF64Type())) {}

  Value like(Value x, double number) {
    return isa<FloatType>(getElementTypeOrSelf(x))
               ? getFloat(e, x.getType(), number)
               : getInteger(e, x.getType(), int64_t(number));
  }
  template <typename Op>
  Value apply(Value x, Value y) {
    return Op::create(e, x, y);
  }
  template <typename Op>
  Value apply(Value x, double y) {
    return Op::create(e, x, like(x, y));
  }
  Value test(Value x, CmpFPredicate predicate, double y) {
    return CmpFOp::create(e, predicate, x, like(x, y));
  }
  Value isNaN(Value x) { return CmpFOp::create(e, CmpFPredicate::UNO, x, x); }
  Value hasBit(Value x, int64_t bit) {
    return CmpIOp::create(e, CmpIPredicate::ne, apply<AndIOp>(x, double(bit)),
                          like(x, 0));
  }
  Value select(Value condition, Value x, Value y) {
    return SelectOp::create(e, condition, x, y);
  }
  Value bitcast(Type type, Value x) { return BitcastOp::create(e, type, x); }
  Value fma(Value x, Value y, Value z) {
    return math::FmaOp::create(e, x, y, z);
  }

  /// The coefficients start with the highest power's.
  Value polynomial(Value x, ArrayRef<double> coefficients) {
    Value sum = like(x, coefficients.front());
    for (double coefficient : coefficients.drop_front())
      sum = fma(sum, x, like(x, coefficient));
    return sum;
  }

  Emitter &e;
  Type i16, i32, f16, f32, f64;
};
} // namespace

//===----------------------------------------------------------------------===//
// 16-bit floats
//===----------------------------------------------------------------------===//

static Value widenFloat(Formula f, Value x, bool isBFloat) {
  if (!isBFloat && f.e.target.hasHalfConversion)
    return ExtFOp::create(f.e, f.f32, f.bitcast(f.f16, x));
  Value bits = ExtUIOp::create(f.e, f.i32, x);
  if (isBFloat)
    return f.bitcast(f.f32, f.apply<ShLIOp>(bits, 16));
  // The product corrects the exponent's bias, and normalises subnormals.
  Value shifted = f.apply<ShLIOp>(f.apply<AndIOp>(bits, 0x7fff), 13);
  Value finite = f.apply<MulFOp>(f.bitcast(f.f32, shifted), 0x1p112);
  Value magnitude =
      f.select(f.test(finite, CmpFPredicate::OGE, 65536),
               f.apply<OrIOp>(shifted, 0x7f800000), f.bitcast(f.i32, finite));
  Value sign = f.apply<ShLIOp>(f.apply<AndIOp>(bits, 0x8000), 16);
  return f.bitcast(f.f32, f.apply<OrIOp>(magnitude, sign));
}

/// Drops the low `count` bits, rounding to nearest and ties to even.
static Value roundAway(Formula f, Value bits, int count) {
  Value odd = f.apply<AndIOp>(f.apply<ShRUIOp>(bits, count), 1);
  Value biased = f.apply<AddIOp>(bits, (1 << (count - 1)) - 1);
  return f.apply<ShRUIOp>(f.apply<AddIOp>(biased, odd), count);
}

/// x86's instruction for bf16 flushes subnormals, which `op` has to allow.
static bool canTruncateInHardware(Emitter &e, TruncFOp op) {
  if (op.getType().isF16())
    return e.target.hasHalfConversion;
  return op.getFastmath() == FastMathFlags::afn && !e.isOnGPU() &&
         e.target.hasFeature("avx512bf16");
}

static Value narrowFloat(Formula f, Value x, bool isBFloat) {
  Value bits = f.bitcast(f.i32, x), high = f.apply<ShRUIOp>(bits, 16);
  if (isBFloat)
    return TruncIOp::create(f.e, f.i16,
                            f.select(f.isNaN(x), f.apply<OrIOp>(high, 0x40),
                                     roundAway(f, bits, 16)));

  Value magnitude = math::AbsFOp::create(f.e, x);
  Value result =
      roundAway(f, f.apply<SubIOp>(f.bitcast(f.i32, magnitude), 112 << 23), 13);
  // Adding a half leaves a subnormal's rounded bits at the bottom of the sum.
  Value subnormal =
      f.apply<AndIOp>(f.bitcast(f.i32, f.apply<AddFOp>(magnitude, 0.5)), 0x7ff);
  result = f.select(f.test(magnitude, CmpFPredicate::OLT, 0x1p-14), subnormal,
                    result);
  result = f.select(f.test(magnitude, CmpFPredicate::OGE, 65520),
                    f.like(bits, 0x7c00), result);
  result = f.select(f.isNaN(x), f.like(bits, 0x7e00), result);
  return TruncIOp::create(
      f.e, f.i16, f.apply<OrIOp>(result, f.apply<AndIOp>(high, 0x8000)));
}

//===----------------------------------------------------------------------===//
// Functions
//===----------------------------------------------------------------------===//

Value callIntrinsic(Emitter &e, const Twine &name, Type type,
                    ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(e, type, e.getStringAttr(name), operands)
      .getResult(0);
}

/// Calls the C library's function for `op`, or libdevice's, on each lane.
static Value callLibrary(Emitter &e, Operation *op, ValueRange operands) {
  Type type = op->getResult(0).getType();
  StringRef stem = isa<math::PowFOp>(op) ? "pow"
                   : isa<RemFOp>(op)     ? "fmod"
                                         : op->getName().stripDialect();
  auto function = e.module.getLibraryFunction(
      ((e.isOnGPU() ? "__nv_" : "") + stem + (type.isF32() ? "f" : "")).str(),
      type, SmallVector<Type>(operands.size(), type));
  Value result = operands.front();
  if (!isVector(result))
    return LLVM::CallOp::create(e, function, operands).getResult();
  for (int64_t lane :
       llvm::seq(cast<VectorType>(result.getType()).getNumElements())) {
    Values scalars;
    for (Value operand : operands)
      scalars.push_back(vector::ExtractOp::create(e, operand, lane));
    Value scalar = LLVM::CallOp::create(e, function, scalars).getResult();
    result = vector::InsertOp::create(e, scalar, result, lane);
  }
  return result;
}

/// arith.maximumf also orders the two zeros, which costs x86 several more
/// instructions. Against a constant, as in ReLU, this is one.
static Value emitExtremum(Formula f, CmpFPredicate wins, Value x, Value y) {
  if (matchPattern(y, m_Constant()))
    std::swap(x, y);
  Value result = f.select(CmpFOp::create(f.e, wins, x, y), x, y);
  return f.select(f.isNaN(x), x, result);
}

/// e^x is 2^n e^r, where r = x - n ln 2 is small. Results that would be
/// subnormal are zero, since some CPUs take long over those.
Value emitExp(Emitter &e, Value x) {
  Formula f(e, x);
  // Adding this rounds to a whole number, and leaves it in the lowest bits.
  constexpr double kRounder = 0x1.8p23;
  Value rounded = f.fma(x, f.like(x, std::numbers::log2e), f.like(x, kRounder));
  Value n = f.apply<SubFOp>(rounded, kRounder), r = x;
  // The first part is so short that its product with n is exact.
  for (double part : {0.693359375, std::numbers::ln2 - 0.693359375})
    r = f.fma(n, f.like(x, -part), r);
  Value power = f.polynomial(r, {0.00138144668, 0.00836878042, 0.0416683942,
                                 0.166665201, 0.499999934, 1, 1});
  Value result = f.bitcast(
      f.f32, f.apply<AddIOp>(f.bitcast(f.i32, power),
                             f.apply<ShLIOp>(f.bitcast(f.i32, rounded), 23)));
  result =
      f.select(f.test(x, CmpFPredicate::OGE, -87.33654), result, f.like(x, 0));
  // The sum is infinity, or NaN if x is.
  return f.select(f.test(x, CmpFPredicate::UGT, 88.72283),
                  f.apply<AddFOp>(x, HUGE_VAL), result);
}

/// An odd rational function. Past the limit, erf rounds to 1.
static Value emitErf(Formula f, Value x) {
  constexpr double kLimit = 3.832506856900711;
  Value square = f.apply<MulFOp>(x, x);
  Value numerator = f.polynomial(
      square, {0.00022905065861350646, 0.0034082910107109506,
               0.050955695062380861, 0.18520832239976145, 1.128379143519084});
  Value denominator =
      f.polynomial(square, {-1.1791602954361697e-7, 0.000023547966471313185,
                            0.0010179625278914885, 0.014070470171167667,
                            0.11098505178285362, 0.49746925110067538, 1.0});
  Value ratio = f.apply<DivFOp>(f.apply<MulFOp>(x, numerator), denominator);
  // The square's NaN fails the test, and comes through in the ratio.
  Value result =
      f.select(f.test(square, CmpFPredicate::OGE, kLimit * kLimit), x, ratio);
  result = emitExtremum(f, CmpFPredicate::OLT, result, f.like(x, 1));
  return emitExtremum(f, CmpFPredicate::OGT, result, f.like(x, -1));
}

/// Upstream's approximation reads a subnormal as the smallest normal number.
static Value emitLog(Formula f, Value x) {
  Value isSubnormal = f.test(x, CmpFPredicate::OLT, 0x1p-126);
  Value log = math::LogOp::create(
      f.e, f.select(isSubnormal, f.apply<MulFOp>(x, 0x1p32), x));
  return f.select(isSubnormal, f.apply<SubFOp>(log, 32 * std::numbers::ln2),
                  log);
}

namespace {
/// An angle of `turns` right angles and then `rest` radians, both in f64.
struct Angle {
  Value turns, rest;
};
} // namespace

/// Exact enough up to a million.
static Angle reduceAngle(Formula f, Value x) {
  Value turns =
      math::RoundEvenOp::create(f.e, f.apply<MulFOp>(x, 2 / std::numbers::pi));
  // The first 33 bits of pi / 2, and the rest.
  for (double part : {1.57079632673412561417, 6.07710050650619224932e-11})
    x = f.apply<SubFOp>(x, f.apply<MulFOp>(turns, part));
  return {turns, x};
}

/// For any f32. Its product with 28 bits of 2 / pi is exact in f64, and so is
/// dropping the whole circles from that.
static Angle reduceLargeAngle(Formula f, Value x) {
  auto round = [&](Value y) { return math::RoundEvenOp::create(f.e, y); };
  Value turns = f.like(x, 0), rest = turns;
  double scale = 1;
  for (double digits : {0xa2f9836, 0xe4e4415, 0x29fc275, 0x7d1f534, 0xddc0db6,
                        0x295993c, 0x439041f}) {
    Value term = f.apply<MulFOp>(x, digits * (scale *= 0x1p-28));
    Value circles = round(f.apply<MulFOp>(term, 0.25));
    rest = f.apply<AddFOp>(rest,
                           f.apply<SubFOp>(term, f.apply<MulFOp>(circles, 4)));
    Value whole = round(rest);
    turns = f.apply<AddFOp>(turns, whole);
    rest = f.apply<SubFOp>(rest, whole);
  }
  return {turns, f.apply<MulFOp>(rest, std::numbers::pi / 2)};
}

static Value emitSineOrCosine(Formula f, Operation *op, Value x) {
  Emitter &e = f.e;
  Value wide = ExtFOp::create(e, f.f64, x);
  Angle angle = reduceAngle(f, wide);
  Value isLarge = f.test(math::AbsFOp::create(e, x), CmpFPredicate::OGT, 1e6);
  Value anyIsLarge = isLarge;
  if (isVector(x))
    anyIsLarge = reduceLanes(
        e, isLarge, [&](Value a, Value b) { return f.apply<OrIOp>(a, b); });
  Values reduced = e.when(anyIsLarge, {angle.turns, angle.rest}, [&] {
    Angle large = reduceLargeAngle(f, wide);
    return Values{f.select(isLarge, large.turns, angle.turns),
                  f.select(isLarge, large.rest, angle.rest)};
  });

  Value r = TruncFOp::create(e, f.f32, reduced[1]),
        square = f.apply<MulFOp>(r, r);
  Value sine = f.fma(f.polynomial(square, {-1.9515295891e-4, 8.3321608736e-3,
                                           -1.6666654611e-1}),
                     f.apply<MulFOp>(square, r), r);
  Value cosine =
      f.polynomial(square, {2.443315711809948e-5, -1.388731625493765e-3,
                            4.166664568298827e-2, -0.5, 1});

  // The sum has the integer in its low bits. Converting a NaN is undefined.
  Value turns =
      f.apply<AddFOp>(TruncFOp::create(e, f.f32, reduced[0]), 0x1.8p23);
  Value quadrant =
      f.apply<AddIOp>(f.bitcast(f.i32, turns), isa<math::CosOp>(op));
  Value result = f.select(f.hasBit(quadrant, 1), cosine, sine);
  result = f.select(f.hasBit(quadrant, 2), NegFOp::create(e, result), result);
  if (isa<math::SinOp>(op))
    result = f.select(f.test(x, CmpFPredicate::OEQ, 0), x, result);
  return result;
}

/// Returns null for a function that kiln-lower-to-llvm can inline.
static Value emitFunction(Formula f, Operation *op, ValueRange operands) {
  using namespace math;
  if (isa<AbsFOp, AbsIOp, SqrtOp, FloorOp, CeilOp, RoundEvenOp>(op))
    return nullptr;
  if (op->getResult(0).getType().isF32()) {
    if (isa<ExpM1Op, Log1pOp, TanhOp>(op))
      return nullptr;
    if (isa<ExpOp>(op))
      return emitExp(f.e, operands[0]);
    if (isa<ErfOp>(op))
      return emitErf(f, operands[0]);
    if (isa<LogOp>(op))
      return emitLog(f, operands[0]);
    if (isa<SinOp, CosOp>(op))
      return emitSineOrCosine(f, op, operands[0]);
  }
  return callLibrary(f.e, op, operands);
}

Value emitArithmetic(Emitter &e, Operation *op, ValueRange operands) {
  Value x = operands.front();
  Formula f(e, x);
  Type from = op->getOperand(0).getType(), to = op->getResult(0).getType();
  if (isa<IndexCastOp>(op))
    return x;
  if (isa<ExtFOp>(op) && from != getMachineType(from))
    return widenFloat(f, x, from.isBF16());
  if (isa<TruncFOp>(op) && to != getMachineType(to))
    return canTruncateInHardware(e, cast<TruncFOp>(op))
               ? f.bitcast(f.i16,
                           TruncFOp::create(e, withElementType(f.i16, to), x))
               : narrowFloat(f, x, to.isBF16());
  // A GPU does these in one instruction.
  if (isa<MaximumFOp, MinimumFOp>(op) && !(e.isOnGPU() && to.isF32()))
    return emitExtremum(
        f, isa<MaximumFOp>(op) ? CmpFPredicate::OGT : CmpFPredicate::OLT, x,
        operands[1]);
  // LLVM's remainder for a GPU is x - trunc(x / y) * y, which is not exact.
  if (isa<RemFOp>(op) && e.isOnGPU())
    return callLibrary(e, op, operands);
  if (isa<math::MathDialect>(op->getDialect()))
    if (Value result = emitFunction(f, op, operands))
      return result;

  Operation *copy = e.insert(op->cloneWithoutRegions());
  copy->setLoc(e.getLoc());
  copy->setOperands(operands);
  copy->getResult(0).setType(withElementType(x.getType(), getMachineType(to)));
  return copy->getResult(0);
}

} // namespace kiln::codegen
