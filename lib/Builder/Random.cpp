//===- Random.cpp - Random numbers from explicit keys ---------------------===//
//
// The generator is SplitMix64 (Steele, Lea and Flood, 2014), whose nth output
// can be computed from n alone.
//
//===----------------------------------------------------------------------===//

#include "kiln/Builder/Random.h"

#include "Kiln/IR/Constants.h"
#include "kiln/Builder/Variables.h"

#include <cmath>
#include <numbers>

using namespace kiln;
using namespace kiln::build;

static Expr getWord(Builder &builder, uint64_t word) {
  return builder.constant(Tensor::fromValues<uint64_t>(DType::U64, {}, word));
}

/// The outputs at `positions` of the stream that starts at `key`.
static Expr generate(Expr key, Expr positions) {
  Builder &builder = key.getBuilder();
  auto fold = [](Expr z, int64_t shift) {
    return apply<XorOp>(z, apply<ShrOp>(z, shift));
  };
  Expr step = getWord(builder, 0x9E3779B97F4A7C15);
  Expr z = convert(positions, DType::U64) * step + (key + step);
  z = fold(z, 30) * getWord(builder, 0xBF58476D1CE4E5B9);
  z = fold(z, 27) * getWord(builder, 0x94D049BB133111EB);
  return fold(z, 31);
}

Expr build::deriveKey(Expr key, Operand index) {
  if (const auto *tensor = std::get_if<Expr>(&index.value))
    return generate(key, *tensor);
  return generate(key, broadcastOperands({key, index})[1]);
}

static Tensor getInteger(int64_t value) {
  return Tensor::fromValues<int64_t>(DType::I64, {}, value);
}

Expr build::drawKey(Builder &builder) {
  mlir::ModuleOp module = builder.getModule();
  VariableOp seed = declareInternal(module, kSeedVariable, {}, getInteger(0));
  VariableOp counter =
      declareInternal(module, kCounterVariable, {}, getInteger(0));
  Expr count = read(builder, counter);
  write(counter, count + 1);
  // The seed is hashed first, so that no two that a person picks are related.
  return deriveKey(deriveKey(convert(read(builder, seed), DType::U64), 0),
                   count);
}

void build::setSeed(mlir::ModuleOp module, int64_t seed) {
  if (auto variable = module.lookupSymbol<VariableOp>(kSeedVariable))
    variable.setFillAttr(toAttribute(module.getContext(), getInteger(seed)));
}

Expr build::randomBits(Expr key, ArrayRef<Dim> shape) {
  if (key.getDType() != DType::U64 || key.getRank() != 0)
    fail("a random key must be a uint64 scalar");
  return generate(key, view(iota(key.getBuilder(), product(shape)), shape));
}

/// The type that numbers of `type` are worked out in.
static DType getWorkingType(DType type) {
  if (!isFloat(type))
    fail("random numbers must have a floating-point type, not ", type);
  return std::max(type, DType::F32);
}

Expr build::randomUniform(Expr key, ArrayRef<Dim> shape, DType type) {
  DType working = getWorkingType(type);
  // No more bits than the type holds, so that nothing rounds up to 1.
  int digits = type == DType::F64   ? 53
               : type == DType::F32 ? 24
               : type == DType::F16 ? 11
                                    : 8;
  // Every CPU has a vector conversion from i32.
  Expr whole = convert(apply<ShrOp>(randomBits(key, shape), 64 - digits),
                       digits < 32 ? DType::I32 : DType::I64);
  return convert(convert(whole, working) * std::ldexp(1.0, -digits), type);
}

Expr build::randomNormal(Expr key, ArrayRef<Dim> shape, DType type) {
  // The Box-Muller transform.
  DType working = getWorkingType(type);
  Expr u = randomUniform(deriveKey(key, 0), shape, working);
  Expr v = randomUniform(deriveKey(key, 1), shape, working);
  Expr radius = apply<SqrtOp>(apply<LogOp>(1 - u) * -2);
  return convert(radius * apply<CosOp>(v * (2 * std::numbers::pi)), type);
}

Expr build::randomTruncatedNormal(Expr key, ArrayRef<Dim> shape, DType type) {
  // Inverts erf by Newton's method, since rejection would need a loop. Erf is
  // concave away from zero, so the steps close in from one side.
  DType working = getWorkingType(type);
  const double slope = 2 * std::numbers::inv_sqrtpi;
  Expr target = (randomUniform(key, shape, working) * 2 - 1) *
                std::erf(std::numbers::sqrt2);
  Expr x = target * (1 / slope);
  for (int step = 0; step < (working == DType::F64 ? 7 : 5); ++step)
    x = x + (target - apply<ErfOp>(x)) * apply<ExpOp>(x * x) * (1 / slope);
  return convert(clamp(x * std::numbers::sqrt2, -2, 2), type);
}

Expr build::randomBernoulli(Expr key, ArrayRef<Dim> shape, Expr probability) {
  DType working = getWorkingType(probability.getDType());
  return randomUniform(key, shape, working) <
         broadcastTo(convert(probability, working), shape);
}

Dropout build::dropout(Expr key, Expr x, Expr ratio) {
  DType working = getWorkingType(x.getDType());
  Expr kept = 1 - convert(ratio, working);
  Expr mask = randomBernoulli(key, x.getShape(), kept);
  // A ratio of 1 keeps nothing, and must not give the gradient 0 * inf.
  Expr scale = 1 / where(kept > 0, kept, 1);
  return {convert(where(mask, convert(x, working) * scale, 0), x.getDType()),
          mask};
}
