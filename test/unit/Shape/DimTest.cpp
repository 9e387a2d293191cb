//===- DimTest.cpp - Tests of symbolic sizes ------------------------------===//

#include "kiln/Shape/Dim.h"

#include "llvm/Support/MathExtras.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

using namespace kiln;

namespace {

const Dim a = Dim::symbol("a"), b = Dim::symbol("b");

TEST(Dim, EqualPolynomialsCompareEqual) {
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(a * b - b * a, Dim(0));
  EXPECT_EQ((b * a * 4 - 3 + a).str(), "4*a*b + a - 3");
  EXPECT_EQ(Dim::symbol("a + b").str(), "\"a + b\"");
}

TEST(Dim, DividesExactly) {
  EXPECT_EQ(floorDiv(a * b * 384, b * 12), a * 32);
  EXPECT_EQ(exactDiv(a * a - 1, a + 1), a - 1);
  EXPECT_EQ(exactDiv(a + 1, a), std::nullopt);
}

TEST(Dim, MergesChainedStrides) {
  EXPECT_EQ(floorDiv(floorDiv(a, 2), 2), floorDiv(a, 4));
  EXPECT_EQ(ceilDiv(ceilDiv(a, 2), 2), ceilDiv(a, 4));
  EXPECT_EQ(floorDiv(a * 4 + 5, 2), a * 2 + 2);
}

TEST(Dim, ResolvesExtremaByRange) {
  EXPECT_EQ(minimum(a, INT64_MAX), a);
  EXPECT_EQ(maximum(a, INT64_MIN), a);
  EXPECT_EQ(maximum(a - minimum(a, 3), 0), a - minimum(a, 3));
  EXPECT_EQ(minimum(floorDiv(a, 2), a), floorDiv(a, 2));
  EXPECT_EQ(minimum(a, 3).str(), "min(a, 3)");
}

/// A random expression, with its value at each of a grid of points.
struct Sampled {
  static constexpr int64_t kSide = 9;
  Dim dim;
  std::array<int64_t, kSide * kSide> values;
};

int64_t applyOperator(unsigned kind, int64_t x, int64_t y) {
  std::array results = {x + y,          x - y,
                        x * y,          std::min(x, y),
                        std::max(x, y), y ? llvm::divideFloorSigned(x, y) : 0};
  return results[kind];
}

Sampled sample(std::mt19937 &random, int depth) {
  Sampled result;
  if (depth == 0) {
    unsigned kind = random() % 3;
    int64_t constant = int64_t(random() % 12) - 4;
    result.dim = std::array{a, b, Dim(constant)}[kind];
    for (int64_t i = 0; i < std::ssize(result.values); ++i)
      result.values[i] =
          std::array{i / Sampled::kSide, i % Sampled::kSide, constant}[kind];
    return result;
  }
  unsigned kind = random() % 6;
  Sampled x = sample(random, depth - 1), y = sample(random, depth - 1);
  if (kind == 5) {
    int64_t divisor = int64_t(random() % 9) - 3;
    y.dim = divisor;
    y.values.fill(divisor);
  }
  result.dim = std::array{x.dim + y.dim,         x.dim - y.dim,
                          x.dim * y.dim,         minimum(x.dim, y.dim),
                          maximum(x.dim, y.dim), floorDiv(x.dim, y.dim)}[kind];
  for (size_t i = 0; i < result.values.size(); ++i)
    result.values[i] = applyOperator(kind, x.values[i], y.values[i]);
  return result;
}

TEST(Dim, SimplifyingKeepsEveryValue) {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a failure must repeat.
  std::mt19937 random(1);
  for (int trial = 0; trial < 1500; ++trial) {
    Sampled s = sample(random, 1 + trial % 4);
    Interval bounds = s.dim.getBounds();
    int64_t low = s.dim.isNonNegative() ? 0 : bounds.low;
    for (int64_t i = 0; i < std::ssize(s.values); ++i) {
      int64_t value = s.dim.evaluate([&](StringRef name) {
        return name == "a" ? i / Sampled::kSide : i % Sampled::kSide;
      });
      ASSERT_EQ(value, s.values[i]) << s.dim.str() << " at point " << i;
      ASSERT_TRUE(low <= value && value <= bounds.high) << s.dim.str();
    }
  }
}

} // namespace
