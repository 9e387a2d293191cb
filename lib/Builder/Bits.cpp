//===- Bits.cpp - The bits of numbers -------------------------------------===//

#include "kiln/Builder/Bits.h"

#include <cmath>

using namespace kiln;
using namespace kiln::build;

int64_t build::getFractionWidth(DType type) {
  return type == DType::F64   ? 52
         : type == DType::F32 ? 23
         : type == DType::F16 ? 10
                              : 7;
}

namespace {
struct FloatLayout {
  explicit FloatLayout(DType type)
      : signBit(8 * getByteSize(type) - 1), fraction(getFractionWidth(type)),
        exponent(signBit - fraction), bias((1 << (exponent - 1)) - 1) {}

  int64_t getInfinity() const { return int64_t(2 * bias + 1) << fraction; }

  int signBit, fraction, exponent, bias;
};
} // namespace

Expr build::hasSignBit(Expr x) {
  Expr isNegative = x < 0;
  return isNegative | (1 / x < 0);
}

/// `x * 2^power` where `condition` holds, for a power that a double may lack.
static Expr scaleWhere(Expr condition, Expr x, int power) {
  Expr scaled = std::abs(power) < 1000 ? x * std::ldexp(1.0, power)
                                       : x * std::ldexp(1.0, power / 2) *
                                             std::ldexp(1.0, power - power / 2);
  return where(condition, scaled, x);
}

Expr build::toBits(Expr x) {
  DType type = x.getDType();
  if (!isFloat(type)) {
    int64_t width = 8 * getByteSize(type);
    x = convert(x, DType::U64);
    return width == 64 ? x : x & ((int64_t(1) << width) - 1);
  }
  Builder &builder = x.getBuilder();
  FloatLayout layout(type);
  x = convert(builder.create<StopGradientOp>(x.getValue()), DType::F64);
  // Halves the range of the exponent in each step, until the magnitude is as
  // small as a normal number can be.
  Expr magnitude = apply<AbsOp>(x), rest = magnitude;
  Expr steps = builder.splat({}, DType::I64, 0);
  for (int step = 1 << (layout.exponent - 1); step > 0; step /= 2) {
    Expr isLarge = rest >= std::ldexp(1.0, 1 - layout.bias + step);
    rest = scaleWhere(isLarge, rest, -step);
    steps = where(isLarge, steps + step, steps);
  }
  // The leading one, if there is one, carries into the exponent.
  Expr digits = rest * std::ldexp(1.0, layout.bias - 1) *
                std::ldexp(1.0, layout.fraction);
  Expr bits = apply<ShlOp>(steps, layout.fraction);
  bits = bits + convert(digits, DType::I64);
  bits = where(equal(magnitude, HUGE_VAL), layout.getInfinity(), bits);
  bits =
      where(isNaN(x),
            layout.getInfinity() | int64_t(1) << (layout.fraction - 1), bits);
  return convert(bits, DType::U64) |
         apply<ShlOp>(convert(hasSignBit(x), DType::U64), layout.signBit);
}

Expr build::fromBits(Expr bits, DType type) {
  if (!isFloat(type))
    return convert(bits, type);
  FloatLayout layout(type);
  auto field = [&](int first, int width) {
    return convert(apply<ShrOp>(bits, first) & llvm::maxUIntN(width),
                   DType::I64);
  };
  Expr steps = apply<MaxOp>(field(layout.fraction, layout.exponent) - 1, 0);
  Expr magnitude = field(0, layout.signBit);
  Expr x =
      convert(magnitude - apply<ShlOp>(steps, layout.fraction), DType::F64) *
      std::ldexp(1.0, -layout.fraction) * std::ldexp(1.0, 1 - layout.bias);
  for (int step = 1; step < 1 << layout.exponent; step *= 2)
    x = scaleWhere((steps & step) > 0, x, step);
  x = where(equal(magnitude, layout.getInfinity()), HUGE_VAL, x);
  x = where(magnitude > layout.getInfinity(), double(NAN), x);
  Expr isNegative = field(layout.signBit, 1) > 0;
  return convert(where(isNegative, -x, x), type);
}

Expr build::bitcast(Expr x, DType type) {
  if (x.getDType() == type)
    return x;
  int64_t from = getByteSize(x.getDType()), to = getByteSize(type);
  Expr bits = toBits(x);
  if (from != to) {
    int64_t part = std::min(from, to), count = std::max(from, to) / part;
    Expr shifts = convert(iota(x.getBuilder(), count) * (8 * part), DType::U64);
    if (from > to) {
      bits = apply<ShrOp>(unsqueeze(bits, -1), shifts) &
             ((int64_t(1) << 8 * part) - 1);
    } else {
      Message message("to become ", type, ", the last axis of ", x.getDType(),
                      x.getShape(), " must have size ", count);
      if (x.getRank() == 0)
        fail(message);
      x.getBuilder().requireEqual(x.getDim(-1), count, message);
      bits = reduce(Combiner::Add, apply<ShlOp>(bits, shifts), -1, false);
    }
  }
  return fromBits(bits, type);
}
