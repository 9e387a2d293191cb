//===- Multiplier.cpp - One step of a contraction's tile ------------------===//

#include "Multiplier.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln::codegen::cpu {

static std::optional<Factors> matchInOrder(const LoopNest &nest, Value left,
                                           Value right) {
  Factors factors{nest.getSource(left), {}, left, right};
  int64_t column = nest.parallelCount - 1;
  if (!factors.a || factors.a->dependsOn(column))
    return std::nullopt;
  for (const Stage::Input &input : nest.reductions.front().inputs)
    if (input.memory && &*input.memory != factors.a)
      factors.b.push_back(&*input.memory);
  if (factors.b.empty())
    return std::nullopt;
  const Access &b = *factors.b.front();
  if (!b.windowAxes.empty() || !b.isContiguousAlong(column))
    return std::nullopt;
  if (!b.packedAxis)
    return factors.a->windowAxes.empty() && isa<FloatType>(left.getType())
               ? std::optional(factors)
               : std::nullopt;
  if (b.packedAxis->step > 1 || factors.b.size() > 1)
    factors.group = *getConstantIntValue(nest.sizes.back());
  return factors;
}

std::optional<Factors> Factors::match(const LoopNest &nest) {
  Operation *product = nest.getProduct();
  if (!product)
    return std::nullopt;
  Value x = product->getOperand(0), y = product->getOperand(1);
  std::optional<Factors> factors = matchInOrder(nest, x, y);
  return factors ? factors : matchInOrder(nest, y, x);
}

Value hideFromOptimizer(Emitter &e, Value value, char registers) {
  return LLVM::InlineAsmOp::create(
             e, value.getType(), value, /*asm_string=*/"",
             ("=" + Twine(registers) + ",0").str(),
             /*has_side_effects=*/false, /*is_align_stack=*/false,
             LLVM::TailCallKind::None, /*asm_dialect=*/nullptr,
             /*operand_attrs=*/nullptr)
      .getRes();
}

static Value multiplyAdd(Emitter &e, Value x, Value y, Value sum) {
  if (isa<FloatType>(getElementTypeOrSelf(sum)))
    return math::FmaOp::create(e, x, y, sum);
  return arith::AddIOp::create(e, sum, arith::MulIOp::create(e, x, y));
}

/// Does to `narrow` what the body does to make `factor` of an element.
static Value widenLike(Emitter &e, Value narrow, Value factor) {
  Operation *widening = factor.getDefiningOp();
  return widening ? emitArithmetic(e, widening, narrow) : narrow;
}

static bool isUnsigned(Value factor) {
  return factor.getDefiningOp<arith::ExtUIOp>();
}

/// The intrinsic that adds a step's products to a native vector of sums, or "".
static std::string findIntrinsic(const Target &target, const Factors &factors) {
  std::string bits = std::to_string(target.vectorBytes * 8);
  bool isWide = target.vectorBytes == 64, isNEON = target.vectorBytes == 16;
  if (isa<FloatType>(factors.left.getType())) {
    if (isWide && target.hasFeature("avx512bf16"))
      return "llvm.x86.avx512bf16.dpbf16ps.512";
    return isNEON && target.hasFeature("bf16") ? "llvm.aarch64.neon.bfdot" : "";
  }
  if (factors.group == 4) {
    if (isUnsigned(factors.right))
      return "";
    if (!isUnsigned(factors.left))
      return isNEON && target.hasFeature("dotprod") ? "llvm.aarch64.neon.sdot"
                                                    : "";
    return target.hasFeature(isWide ? "avx512vnni" : "avxvnni")
               ? "llvm.x86.avx512.vpdpbusd." + bits
               : "";
  }
  if (isWide)
    return target.hasFeature("avx512bw") ? "llvm.x86.avx512.pmaddw.d.512" : "";
  if (target.vectorBytes == 32)
    return target.hasFeature("avx2") ? "llvm.x86.avx2.pmadd.wd" : "";
  return "llvm.x86.sse2.pmadd.wd";
}

Multiplier::Multiplier(NestEmitter &n, const Factors &factors)
    : n(n), e(n.e), factors(factors),
      aType(getMachineType(factors.a->getElementType())),
      intrinsic(isDot() ? findIntrinsic(e.target, factors) : "") {}

bool Multiplier::isDot() const {
  const auto &axis = factors.b.front()->packedAxis;
  return axis && axis->step > 1;
}

/// Whether a dot product is of 16-bit integers. Its result has to be added.
static bool isOfPairs(const Factors &factors) {
  return factors.group == 2 && isa<IntegerType>(factors.left.getType());
}

int64_t Multiplier::countTemporaries(int64_t vectors) const {
  if (!isDot())
    return factors.group > 1 ? vectors + 1 : 0;
  return intrinsic.empty() ? vectors : isOfPairs(factors);
}

int64_t Multiplier::getUnroll() const {
  bool isShort = isDot() ? !intrinsic.empty() : factors.group == 1;
  return isShort ? e.target.contractionUnroll : 1;
}

Value Multiplier::loadColumns(size_t array, ValueRange columns, int64_t vector,
                              Lanes lanes) {
  const Access &access = *factors.b[array];
  Type type = getMachineType(access.getElementType());
  // Panels are filled out with zeros.
  if (access.packedAxis) {
    int64_t count = n.width * access.packedAxis->step;
    lanes = {count, count};
  }
  return loadLanes(
      e, type, e.advance(columns[array], type, vector * lanes.width), 1, lanes);
}

/// The second factor at `place` in the step, from a vector of each array of B.
Value Multiplier::computeRight(ValueRange loaded, int64_t place) {
  Values arguments;
  for (const Stage::Input &input : n.nest.reductions.front().inputs) {
    auto found =
        input.memory ? llvm::find(factors.b, &*input.memory) : factors.b.end();
    // What the body makes of A is not used.
    arguments.push_back(found != factors.b.end()
                            ? loaded[found - factors.b.begin()]
                            : e.getConstant(e.getZeroAttr(aType)));
  }
  Point point{SmallVector<Int>(n.sizes.size()),
              n.nest.parallelCount - 1,
              {n.width, n.width}};
  point.indices.back() = place;
  return vectorizeValue(e, factors.right, point, arguments);
}

/// `left` is the 32 bits of A. For a CPU without the instruction.
Value Multiplier::spellOutDot(Value left, Value right, Value sum) {
  Value elements =
      LLVM::BitcastOp::create(e, VectorType::get(factors.group, aType), left);
  for (int64_t place : llvm::seq(factors.group)) {
    SmallVector<int64_t> lanes;
    for (int64_t lane : llvm::seq(n.width))
      lanes.push_back(lane * factors.group + place);
    Value element = vector::ExtractOp::create(e, elements, place);
    Value x = widenLike(e, splat(e, element, n.width), factors.left);
    Value y = widenLike(e, vector::ShuffleOp::create(e, right, right, lanes),
                        factors.right);
    sum = multiplyAdd(e, x, y, sum);
  }
  return sum;
}

Value Multiplier::emitDot(Value left, Value right, Value sum) {
  if (intrinsic.empty())
    return spellOutDot(left, right, sum);
  auto type =
      VectorType::get(n.width * factors.group, factors.a->getElementType());
  left = LLVM::BitcastOp::create(e, type, splat(e, left, n.width));
  auto call = [&](ValueRange operands) {
    return callIntrinsic(e, intrinsic, sum.getType(), operands);
  };
  if (!isOfPairs(factors))
    return call({sum, left, LLVM::BitcastOp::create(e, type, right)});
  right = isUnsigned(factors.right)
              ? Value(arith::ExtUIOp::create(e, type, right))
              : arith::ExtSIOp::create(e, type, right);
  // LLVM would add up the products of several steps first, and spill the tile.
  return hideFromOptimizer(
      e, arith::AddIOp::create(e, sum, call({left, right})), 'v');
}

void Multiplier::emitStep(ValueRange rows, ValueRange columns,
                          ArrayRef<Lanes> vectors,
                          MutableArrayRef<Value> sums) {
  SmallVector<Values> loaded(vectors.size());
  for (auto [vector, lanes] : llvm::enumerate(vectors))
    for (size_t array : llvm::seq(factors.b.size()))
      loaded[vector].push_back(
          loadColumns(array, columns, int64_t(vector), lanes));

  if (isDot()) {
    Value *sum = sums.begin();
    for (Value row : rows) {
      Value left =
          LLVM::LoadOp::create(e, e.getI32Type(), row, /*alignment=*/1);
      for (const Values &right : loaded) {
        *sum = emitDot(left, right.front(), *sum);
        ++sum;
      }
    }
    return;
  }
  Int stride = e.getSize(factors.a->strides.back());
  for (int64_t place : llvm::seq(factors.group)) {
    Values right;
    for (const Values &arrays : loaded)
      right.push_back(computeRight(arrays, place));
    Value *sum = sums.begin();
    for (Value row : rows) {
      Value left = e.load(aType, e.advance(row, aType, stride * place));
      left = widenLike(e, splat(e, left, n.width), factors.left);
      for (Value vector : right) {
        *sum = multiplyAdd(e, left, vector, *sum);
        ++sum;
      }
    }
  }
}

} // namespace kiln::codegen::cpu
