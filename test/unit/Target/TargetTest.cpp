//===- TargetTest.cpp - Tests of target descriptions ----------------------===//

#include "kiln/Target/Tiling.h"
#include "kiln/Target/Variants.h"

#include <gtest/gtest.h>

using namespace kiln;

namespace {

Target getX86(StringRef cpu) {
  return llvm::cantFail(Target::get("x86_64-linux-gnu", cpu));
}

std::string getError(StringRef triple, StringRef cpu) {
  return llvm::toString(Target::get(triple, cpu).takeError());
}

TEST(Target, FollowsTheInstructionSet) {
  EXPECT_EQ(getX86("x86-64").getFeatureString(), "");
  EXPECT_FALSE(getX86("x86-64-v2").hasFMA);
  EXPECT_EQ(getX86("x86-64-v2").vectorBytes, 16);
  EXPECT_EQ(getX86("haswell").vectorBytes, 32);
  EXPECT_EQ(getX86("znver4").vectorBytes, 64);
  Target arm = llvm::cantFail(Target::get("aarch64-linux-gnu", "cortex-a76"));
  EXPECT_EQ(arm.vectorBytes, 16);
  EXPECT_EQ(arm.vectorRegisters, 32);
}

TEST(Target, NamesTheFlagThatIsWrong) {
  EXPECT_TRUE(StringRef(getError("riscv64-linux-gnu", ""))
                  .starts_with("--triple riscv64-linux-gnu is not supported"));
  EXPECT_TRUE(StringRef(getError("x86_64-linux-gnu", "cortex-a76"))
                  .starts_with("--cpu cortex-a76 is not a CPU"));
}

TEST(Target, OrdersAListAndDropsWhatWouldNeverRun) {
  Target list = getX86("x86-64-v4,x86-64-v3, x86-64-v2,haswell");
  list.allowsWinograd = false;
  EXPECT_EQ(list.vectorBytes, 16);
  std::string names;
  for (const Target &variant : getVariants(list)) {
    names += variant.cpu + " ";
    EXPECT_FALSE(variant.allowsWinograd);
  }
  EXPECT_EQ(names, "x86-64-v2 haswell x86-64-v4 ");
  EXPECT_EQ(findVariant(list, "haswell").vectorBytes, 32);
}

TEST(Tiling, NeverNeedsMoreRegistersThanThereAre) {
  for (const char *cpu : {"x86-64-v2", "x86-64-v3", "x86-64-v4"}) {
    Target target = getX86(cpu);
    for (int64_t columns = 1; columns < 300; ++columns) {
      int64_t vectors = chooseTileWidth(target, 4, std::nullopt, columns) * 4 /
                        target.vectorBytes;
      int64_t accumulators = vectors * getMaxTileRows(target, vectors);
      EXPECT_GE(accumulators, 8) << cpu << ", " << columns << " columns";
      EXPECT_LE(accumulators + vectors + 1, target.vectorRegisters);
    }
  }
}

TEST(Tiling, AvoidsANarrowLastPanel) {
  EXPECT_EQ(chooseTileWidth(getX86("x86-64-v3"), 4, 100, 24), 24);
  EXPECT_EQ(chooseTileWidth(getX86("x86-64-v4"), 4, 100, 96), 48);
  EXPECT_EQ(chooseTileWidth(getX86("x86-64-v4"), 4, 100, 128), 64);
}

} // namespace
