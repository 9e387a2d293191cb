//===- TextTest.cpp - Names in messages -----------------------------------===//

#include "kiln/Support/Text.h"

#include <gtest/gtest.h>

using namespace kiln;

TEST(Text, QuoteKeepsPrintableUnicodeAndEscapesTheRest) {
  EXPECT_EQ(quote("größe/输出"), "'größe/输出'");
  EXPECT_EQ(quote("a\nb\x1b[0m"), "'a\\nb\\x1B[0m'");
  EXPECT_EQ(quote("\xff\xc3"), "'\\xFF\\xC3'");
  EXPECT_EQ(quote(StringRef("a\0b", 3)), "'a\\x00b'");
}

TEST(Text, LongListsAreCutShort) {
  EXPECT_EQ(quoteAll({}), "none");
  EXPECT_EQ(quoteAll({"a", "b"}), "'a', 'b'");
  std::vector<std::string> many(20, "x");
  EXPECT_TRUE(quoteAll(many).ends_with("'x' and 4 more"));
}

TEST(Text, OnlyNearMissesAreSuggested) {
  std::vector<std::string> flags = {"--inputs", "--input", "--dim"};
  EXPECT_EQ(findClosest("--inptu", flags), "--input");
  EXPECT_EQ(findClosest("-dim", flags), "--dim");
  EXPECT_EQ(findClosest("--verbose", flags), "");
}
