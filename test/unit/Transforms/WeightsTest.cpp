//===- WeightsTest.cpp - Tests of passes on stored weights ----------------===//
//
// A lit test has no weight store, so what passes do to one is tested here.
//
//===----------------------------------------------------------------------===//

#include "Kiln/IR/Constants.h"
#include "Kiln/Transforms/Passes.h"

#include "mlir/Parser/Parser.h"

#include <gtest/gtest.h>

using namespace kiln;

namespace {
class StoredWeights : public testing::Test {
protected:
  /// Stores `first`, `first + 1`, ... under `key`.
  void store(StringRef key, int64_t count, float first) {
    Tensor value(DType::F32, count);
    for (float &element : value.getMutableValues<float>())
      element = first++;
    weights.set(key, value);
  }

  /// Runs `pass` on a function of `body`, which defines %x and %y as vectors of
  /// type !t, and gives those two.
  SmallVector<Value> run(std::unique_ptr<mlir::Pass> pass, int64_t count,
                         const std::string &body) {
    module = mlir::parseSourceString<mlir::ModuleOp>(
        "!t = !kiln.tensor<[" + std::to_string(count) +
            "], f32>\nfunc.func @run() -> (!t, !t) {" + body +
            "\nreturn %x, %y : !t, !t }",
        &context);
    mlir::PassManager passes(&context);
    passes.addPass(std::move(pass));
    EXPECT_TRUE(succeeded(passes.run(*module)));
    auto function = *module->getOps<mlir::func::FuncOp>().begin();
    return function.front().back().getOperands();
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  WeightStore &weights = getWeights(&context);
  mlir::OwningOpRef<mlir::ModuleOp> module;
};
} // namespace

TEST_F(StoredWeights, FoldingFreesWhatNothingNames) {
  store("spent", 100, 1);
  store("shared", 100, 2);
  auto results = run(createFoldConstantsPass(), 100, R"(
    %a = kiln.weight "spent" : !t
    %b = kiln.weight "shared" : !t
    %c = kiln.mul %a, %b : !t
    %x = kiln.neg %c : !t
    %y = kiln.weight "shared" : !t)");
  EXPECT_EQ(getConstantValue(results[0])->getAsDouble(99), -100 * 101);
  EXPECT_FALSE(weights.find("spent"));
  EXPECT_FALSE(weights.find("constant#0"));
  EXPECT_TRUE(weights.find("shared"));
}

TEST_F(StoredWeights, AWeightOfOneElementBecomesASplat) {
  store("scalar", 1, 5);
  auto results = run(createFoldConstantsPass(), 1, R"(
    %x = kiln.weight "scalar" : !t
    %y = kiln.neg %x : !t)");
  EXPECT_EQ(getSplatValue(results[0])->getAsDouble(0), 5);
  EXPECT_EQ(getSplatValue(results[1])->getAsDouble(0), -5);
}

TEST_F(StoredWeights, EqualWeightsMerge) {
  store("a", 100, 1);
  store("same", 100, 1);
  store("other", 100, 2);
  std::string body = R"(%x = kiln.weight "a" : !t  %y = kiln.weight )";
  auto results = run(createDeduplicatePass(), 100, body + R"("same" : !t)");
  EXPECT_EQ(results[0], results[1]);
  results = run(createDeduplicatePass(), 100, body + R"("other" : !t)");
  EXPECT_NE(results[0], results[1]);
}

TEST_F(StoredWeights, PruningFreesUnusedWeights) {
  for (StringRef key : {"live", "dead", "unnamed"})
    store(key, 100, 1);
  run(createPrunePass(), 100, R"(
    %x = kiln.weight "live" : !t
    %y = kiln.neg %x : !t
    %z = kiln.weight "dead" : !t)");
  EXPECT_TRUE(weights.find("live"));
  EXPECT_FALSE(weights.find("dead"));
  EXPECT_FALSE(weights.find("unnamed"));
}
