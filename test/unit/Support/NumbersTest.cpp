//===- NumbersTest.cpp - Numbers at the edge of 64 bits, in files ---------===//

#include "kiln/Support/Nesting.h"
#include "kiln/Support/Varint.h"

#include "llvm/Support/JSON.h"

#include <gtest/gtest.h>

using namespace kiln;

TEST(Varint, HasAtMostTenBytes) {
  std::string largest = std::string(9, '\xFF') + "\1rest";
  StringRef bytes = largest;
  EXPECT_EQ(takeVarint(bytes), UINT64_MAX);
  EXPECT_EQ(bytes, "rest");
  for (const std::string &bad :
       {std::string(), std::string("\x80"), std::string(9, '\xFF') + "\2",
        std::string(10, '\x80') + '\0'}) {
    bytes = bad;
    EXPECT_EQ(takeVarint(bytes), std::nullopt);
    EXPECT_EQ(bytes, bad);
  }
}

TEST(JSON, TwoToThe63IsNoInteger) {
  llvm::json::Value value = llvm::cantFail(
      parseJSON(R"({"a": [9223372036854775807.0, 9223372036854775807, 2.0]})"));
  const llvm::json::Array &numbers = *value.getAsObject()->getArray("a");
  EXPECT_EQ(numbers[0].getAsInteger(), std::nullopt);
  EXPECT_EQ(numbers[0].getAsNumber(), 0x1p63);
  EXPECT_EQ(numbers[1].getAsInteger(), INT64_MAX);
  EXPECT_EQ(numbers[2].getAsInteger(), 2);
}
