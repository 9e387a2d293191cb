//===- SizeFactsTest.cpp - Tests of reasoning about sizes -----------------===//

#include "kiln/Builder/SizeFacts.h"

#include <gtest/gtest.h>

#include <random>

using namespace kiln;
using namespace kiln::build;

namespace {

struct SizeFactsTest : testing::Test {
  SizeFactsTest() {
    facts.declare("n");
    facts.declare("m");
  }

  SizeFacts facts;
  Dim n = Dim::symbol("n"), m = Dim::symbol("m");
};

TEST_F(SizeFactsTest, TheEarlierSymbolStandsForBoth) {
  facts.learnEqual(m, n);
  EXPECT_EQ(facts.simplify(m * 3 + n).str(), "4*n");
}

TEST_F(SizeFactsTest, SolvesForASymbol) {
  facts.learnEqual(m, n + 1);
  facts.learnEqual(35 * n, 70);
  EXPECT_EQ(facts.simplify(m).str(), "3");
}

TEST_F(SizeFactsTest, AMinimumThatEqualsItsOperandBoundsIt) {
  facts.learnEqual(minimum(n, 512), n);
  EXPECT_EQ(facts.simplify(minimum(n, 1024)).str(), "n");
  EXPECT_FALSE(facts.isAtMost(n, 511));
}

TEST_F(SizeFactsTest, BoundsPassToAReplacement) {
  facts.learnNonNegative(8 - m);
  facts.learnEqual(n, m);
  EXPECT_TRUE(facts.isAtMost(n, 8));
}

TEST_F(SizeFactsTest, RemembersAnEquationItCannotSolve) {
  Dim even = 2 * floorDiv(n, 2);
  EXPECT_FALSE(facts.isEqual(even, n));
  facts.learnEqual(even, n);
  EXPECT_TRUE(facts.isEqual(even, n));
  EXPECT_EQ(facts.getSimpler(even, n).str(), "n");
}

TEST_F(SizeFactsTest, ComparesWithTheEndsOfInt64) {
  EXPECT_EQ(facts.indicateAtMost(n - 3, INT64_MAX), 1);
  EXPECT_EQ(facts.indicateAtMost(INT64_MAX, n - 3), 0);
  EXPECT_EQ(facts.indicateAtMost(n - 3, INT64_MIN), 0);
  EXPECT_EQ(facts.indicateAtMost(INT64_MIN, n - 3), 1);
}

TEST_F(SizeFactsTest, ShortensPaddingToAMultiple) {
  Dim quarter = floorDiv(n, 4);
  EXPECT_EQ(facts.shorten(quarter + floorMod(quarter, 2)).str(),
            "2*floordiv(n + 4, 8)");
}

TEST_F(SizeFactsTest, AnswersAgreeWithEveryValue) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed)
  auto pick = [&](int64_t low, int64_t high) {
    return low + int64_t(random() % (high - low + 1));
  };
  auto makeSize = [&] {
    Dim size = n;
    for (int64_t i = pick(1, 3); i > 0; --i) {
      Dim dividend = size * pick(-1, 2);
      Dim part = floorDiv(dividend + pick(-3, 3), i + 1);
      size = pick(0, 1) ? part : size - part;
    }
    return size;
  };
  for (int trial = 0; trial < 300; ++trial) {
    Dim a = makeSize(), b = makeSize();
    Dim shortened = facts.shorten(a), indicator = facts.indicateAtMost(a, b);
    for (int64_t value = 0; value < 60; ++value) {
      auto at = [&](Dim size) {
        return size.evaluate([&](StringRef) { return value; });
      };
      ASSERT_EQ(at(shortened), at(a)) << a.str();
      ASSERT_EQ(at(indicator), at(a) <= at(b)) << a.str() << ", " << b.str();
    }
  }
}

} // namespace
