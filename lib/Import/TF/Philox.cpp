//===- Philox.cpp - TensorFlow's random numbers ---------------------------===//
//
// Each element computes its whole block. That repeats work, but leaves one
// elementwise kernel, which fuses with whatever uses the numbers.
//
//===----------------------------------------------------------------------===//

#include "Philox.h"

#include "kiln/Builder/Bits.h"

#include <cmath>
#include <numbers>

using namespace kiln;
using namespace kiln::tf;

static constexpr int64_t kWordMask = 0xFFFFFFFF;
static constexpr int64_t kRounds = 10;

static Expr toLong(Expr x) { return convert(x, DType::U64); }
static Expr getLow(Expr x) { return x & kWordMask; }
static Expr getHigh(Expr x) { return apply<ShrOp>(x, 32); }
static Expr join(Expr low, Expr high) { return low | apply<ShlOp>(high, 32); }

static Expr count(Builder &builder, Dim size) {
  return toLong(iota(builder, size));
}

Philox Philox::fromSeed(Expr seed) {
  Builder &builder = seed.getBuilder();
  SmallVector<Expr> pair =
      split(toLong(conform(seed, Dim(2), "the seed")), 0, {1, 1});
  Expr zero = builder.splat({}, DType::U64, 0);
  Philox mixer = {zero + 0x02461E293EC8F720, view(pair[0], {}),
                  view(pair[1], {})};
  // One block would do. But its words are scalars with different readers, and
  // then each round is a kernel, whereas a vector of blocks is one.
  Expr words = mixer.drawBits(4, /*areLong=*/true);
  return {view(take(words, 0, 0, 1), {}), zero, view(take(words, 0, 1, 1), {})};
}

Philox Philox::skip(Expr blocks) const {
  Expr sum = low + blocks;
  return {key, sum, high + toLong(sum < low)};
}

std::array<Expr, 4> Philox::generate(Expr positions) const {
  Expr rounds = count(key.getBuilder(), kRounds);
  Expr firstKeys = rounds * 0x9E3779B9;
  firstKeys = getLow(firstKeys + key);
  Expr secondKeys = rounds * 0xBB67AE85;
  secondKeys = getLow(secondKeys + getHigh(key));

  Philox counter = skip(positions);
  std::array<Expr, 4> words = {getLow(counter.low), getHigh(counter.low),
                               getLow(counter.high), getHigh(counter.high)};
  for (int64_t round : llvm::seq(kRounds)) {
    auto mix = [&](Expr product, Expr word, Expr keys) {
      word = apply<XorOp>(getHigh(product), word);
      return apply<XorOp>(word, view(take(keys, 0, round, 1), {}));
    };
    // The masks let the code generator use a multiplication of 32 bits.
    Expr first = getLow(words[0]) * 0xD2511F53;
    Expr second = getLow(words[2]) * 0xCD9E8D57;
    words = {mix(second, words[1], firstKeys), getLow(second),
             mix(first, words[3], secondKeys), getLow(first)};
  }
  return words;
}

static Expr isOdd(Expr x) { return convert(x & 1, DType::Bool); }

/// The pairs of words at `positions` in the stream.
static std::pair<Expr, Expr> getPairs(const Philox &stream, Expr positions) {
  auto [a, b, c, d] = stream.generate(apply<ShrOp>(positions, 1));
  Expr isSecond = isOdd(positions);
  return {where(isSecond, c, a), where(isSecond, d, b)};
}

/// Makes a number in [0, 1) of the low bits of `bits`.
static Expr toFraction(Expr bits, DType type) {
  int64_t width = getFractionWidth(type);
  Expr whole = convert(bits & ((int64_t(1) << width) - 1),
                       width < 32 ? DType::I32 : DType::I64);
  return convert(convert(whole, std::max(type, DType::F32)) *
                     std::ldexp(1.0, -int(width)),
                 type);
}

Expr Philox::drawBits(Dim size, bool areLong) const {
  Expr positions = count(key.getBuilder(), size);
  auto [first, second] =
      getPairs(*this, areLong ? positions : apply<ShrOp>(positions, 1));
  return areLong ? join(first, second) : where(isOdd(positions), second, first);
}

Expr Philox::drawUniform(Dim size, DType type) const {
  if (type != DType::F64)
    return toFraction(drawBits(size, false), type);
  auto [first, second] = getPairs(*this, count(key.getBuilder(), size));
  return toFraction(join(second, first), type);
}

/// The Box-Muller transform, which makes two numbers of two uniform ones.
static Expr getNormals(const Philox &stream, Expr positions, DType type) {
  Expr pairs = apply<ShrOp>(positions, 1), u, v;
  if (type == DType::F64) {
    auto [a, b, c, d] = stream.generate(pairs);
    u = join(b, a);
    v = join(d, c);
  } else {
    std::tie(u, v) = getPairs(stream, pairs);
    type = DType::F32;
  }
  u = apply<MaxOp>(toFraction(u, type), 1e-7);
  Expr radius = apply<SqrtOp>(apply<LogOp>(u) * -2);
  Expr angle =
      convert(toFraction(v, type), DType::F64) * (2 * std::numbers::pi);
  angle = convert(angle, type);
  Expr sine = apply<SinOp>(angle), cosine = apply<CosOp>(angle);
  return radius * where(isOdd(positions), cosine, sine);
}

Expr Philox::drawNormal(Dim size, DType type) const {
  return convert(getNormals(*this, count(key.getBuilder(), size), type), type);
}

Expr Philox::drawTruncatedNormal(Dim size, DType type) const {
  // Each group takes the first numbers within two deviations from a stretch of
  // its own. One group in 10^14 has too few among these, and gets a zero.
  constexpr int64_t kCandidates = 16;
  Builder &builder = key.getBuilder();
  int64_t width = type == DType::F64 ? 2 : 4, stretch = 64 * width * width;
  Expr starts = unsqueeze(count(builder, ceilDiv(size, width)) * stretch, 1);
  Expr numbers = getNormals(*this, starts + count(builder, kCandidates), type);
  Expr isKept = apply<AbsOp>(numbers) < 2;
  Expr places =
      cumulate(Combiner::Add, convert(isKept, DType::I32), 1, false, false);
  places = unsqueeze(where(isKept, places - 1, -1), 1);
  Expr isChosen =
      equal(places, convert(iota(builder, width, 0, 2), DType::I32));
  Expr groups = reduce(Combiner::Add, where(isChosen, unsqueeze(numbers, 1), 0),
                       2, false);
  return convert(take(flatten(groups), 0, 0, size), type);
}
