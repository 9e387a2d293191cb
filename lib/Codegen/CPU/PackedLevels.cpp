//===- PackedLevels.cpp - Storing a tile's row as bytes -------------------===//

#include "PackedLevels.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;
using arith::CmpFPredicate;

namespace kiln::codegen::cpu {

/// The vectors of 32-bit lanes that make one of bytes.
static constexpr int64_t kVectorsPerStore = 4;

static std::optional<int64_t> getWholeNumber(Value value) {
  FloatAttr number;
  if (!matchPattern(value, m_Constant(&number)) ||
      !number.getValue().isInteger() ||
      std::fabs(number.getValueAsDouble()) > INT32_MAX)
    return std::nullopt;
  return int64_t(number.getValueAsDouble());
}

/// If `value` is a sum with a whole number, steps back to the other operand.
static std::optional<int64_t> takeAddend(Value &value) {
  auto add = value.getDefiningOp<arith::AddFOp>();
  auto addend = add ? getWholeNumber(add.getRhs()) : std::nullopt;
  if (addend)
    value = add.getLhs();
  return addend;
}

/// The same for a value that is `x` if that `isWithin` a limit, or else the
/// limit.
static std::optional<int64_t> takeLimit(Value &value, CmpFPredicate isWithin) {
  auto select = value.getDefiningOp<arith::SelectOp>();
  auto test =
      select ? select.getCondition().getDefiningOp<arith::CmpFOp>() : nullptr;
  if (!test || test.getPredicate() != isWithin ||
      test.getOperands() != select.getOperands().drop_front())
    return std::nullopt;
  value = test.getLhs();
  return getWholeNumber(test.getRhs());
}

/// What the intrinsics for the target's vectors start with, or "".
static StringRef getPrefix(const Target &target) {
  if (target.vectorBytes == 64)
    return target.hasFeature("avx512bw") ? "llvm.x86.avx512." : "";
  return target.vectorBytes == 32 && target.hasFeature("avx2")
             ? "llvm.x86.avx2."
             : "";
}

std::optional<PackedLevels> PackedLevels::match(NestEmitter &n) {
  Value result = n.nest.result.body->getTerminator()->getOperand(0);
  auto truncation = result.getDefiningOp<arith::TruncIOp>();
  auto bits = truncation ? truncation.getIn().getDefiningOp<arith::BitcastOp>()
                         : nullptr;
  if (!bits || !result.getType().isInteger(8) ||
      !bits.getIn().getType().isF32() || getPrefix(n.e.target).empty() ||
      n.width * 4 != n.e.target.vectorBytes ||
      !n.nest.output.isContiguousAlong(n.nest.parallelCount - 1))
    return std::nullopt;

  // An odd zero point is added after 1.5 * 2^23 has done the rounding.
  PackedLevels levels(n);
  Value &x = levels.input = bits.getIn();
  std::optional<int64_t> last = takeAddend(x), first = takeAddend(x);
  std::optional<int64_t> high = takeLimit(x, CmpFPredicate::OLT),
                         low = takeLimit(x, CmpFPredicate::OGT);
  if (!last || !high || !low)
    return std::nullopt;
  int64_t extra = first.value_or(*last) - (3 << 22);
  levels.zeroPoint = extra + (first ? *last : 0);
  levels.lowest = *low + levels.zeroPoint;
  levels.highest = *high + levels.zeroPoint;
  bool fits = levels.lowest >= INT8_MIN && levels.lowest <= levels.highest &&
              levels.highest <= (levels.lowest < 0 ? INT8_MAX : UINT8_MAX);
  if (!fits || extra % 2 != 0 || !llvm::isInt<9>(extra) ||
      !llvm::isInt<9>(levels.zeroPoint))
    return std::nullopt;
  return levels;
}

/// Gives 32-bit levels, without the zero point. What is too low for those, and
/// NaN, become the lowest integer.
Value PackedLevels::round(Value x) const {
  auto limit = [&](CmpFPredicate keeps, int64_t level) {
    Value bound = getFloat(e, x.getType(), double(level - zeroPoint));
    x = arith::SelectOp::create(e, arith::CmpFOp::create(e, keeps, x, bound), x,
                                bound);
  };
  if (lowest != 0 && lowest != INT8_MIN)
    limit(CmpFPredicate::OGT, lowest);
  limit(CmpFPredicate::ULE, highest);

  Type type = VectorType::get(n.width, e.getI32Type());
  if (e.target.vectorBytes == 32)
    return callIntrinsic(e, "llvm.x86.avx.cvt.ps2dq.256", type, x);
  constexpr int kCurrentRounding = 4;
  return callIntrinsic(e, "llvm.x86.avx512.mask.cvtps2dq.512", type,
                       {x, getInteger(e, type, 0),
                        getInteger(e, e.getI16Type(), -1),
                        getInteger(e, e.getI32Type(), kCurrentRounding)});
}

/// Makes one vector of bytes from up to `kVectorsPerStore` of `round`.
Value PackedLevels::narrow(Values levels) const {
  auto pack = [&](StringRef name, int64_t bits, Value x, Value y) {
    return callIntrinsic(
        e,
        getPrefix(e.target) + name + (e.target.vectorBytes == 64 ? ".512" : ""),
        VectorType::get(n.width * 32 / bits, e.getIntegerType(bits)), {x, y});
  };
  Values words;
  for (size_t i = 0; i < levels.size(); i += 2) {
    Value pair = pack("packssdw", 16, levels[i],
                      levels[std::min(i + 1, levels.size() - 1)]);
    if (zeroPoint != 0)
      pair = LLVM::SAddSat::create(e, pair,
                                   getInteger(e, pair.getType(), zeroPoint));
    words.push_back(pair);
  }
  Value bytes =
      pack(lowest < 0 ? "packsswb" : "packuswb", 8, words[0], words.back());

  // Each 128 bits now have four lanes of each vector in turn.
  SmallVector<int64_t> order;
  for (int64_t vector : llvm::seq(std::ssize(levels)))
    for (int64_t lane : llvm::seq(n.width))
      order.push_back(lane / 4 * 16 + vector * 4 + lane % 4);
  return vector::ShuffleOp::create(e, bytes, bytes, order);
}

void PackedLevels::store(Point first, ValueRange sums) const {
  Int &column = first.indices[*first.vectorLoop];
  while (!sums.empty()) {
    Values levels(std::min(std::ssize(sums), kVectorsPerStore));
    e.interleave(std::ssize(levels), [&](int64_t i) {
      Point point = first;
      point.indices[*first.vectorLoop] = column + i * n.width;
      Values inputs = n.getInputs(n.nest.result, point, sums[i]);
      levels[i] = round(vectorizeValue(e, input, point, inputs));
    });
    e.store(narrow(levels), n.getAddress(n.nest.output, first.indices));
    column = column + std::ssize(levels) * n.width;
    sums = sums.drop_front(levels.size());
  }
}

} // namespace kiln::codegen::cpu
