//===- StateTest.cpp - Tests of random numbers and variables --------------===//
//
// Losses, optimizers and ONNX's random ops are tested end to end.
//
//===----------------------------------------------------------------------===//

#include "kiln/Builder/Random.h"
#include "kiln/Builder/Variables.h"
#include "kiln/Interpreter/Interpreter.h"
#include "kiln/Training/Optimizer.h"

#include "mlir/IR/Verifier.h"

#include <cmath>
#include <gtest/gtest.h>
#include <numbers>

using namespace kiln;
using namespace kiln::build;

namespace {

struct StateTest : testing::Test {
  SmallVector<Tensor, 0> evaluate(ArrayRef<Expr> outputs) {
    for (Expr output : outputs)
      builder.addOutput("y", output);
    mlir::func::FuncOp entry = builder.finish();
    EXPECT_TRUE(succeeded(mlir::verify(*module)));
    return llvm::cantFail(interpret(entry, {}));
  }

  VariableOp declare(StringRef name) {
    return declareInternal(*module, name, {}, Tensor::scalar(DType::F32, 1));
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module =
      mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
  Builder builder{*module, "run"};
};

TEST_F(StateTest, BitsAreThoseOfSplitMix64) {
  Expr key = builder.splat({}, DType::U64, 0);
  Tensor bits = evaluate(randomBits(key, {Dim(1), Dim(3)})).front();
  EXPECT_EQ(bits.getValues<uint64_t>().vec(),
            (std::vector<uint64_t>{0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4,
                                   0x06C45D188009454F}));
}

TEST_F(StateTest, TruncatedNormalInvertsItsDistributionFunction) {
  constexpr int64_t kCount = 5000;
  Expr key = drawKey(builder);
  SmallVector<Expr> outputs;
  for (DType type : {DType::F32, DType::F64})
    outputs.append({randomUniform(key, Dim(kCount), type),
                    randomTruncatedNormal(key, Dim(kCount), type)});
  SmallVector<Tensor, 0> drawn = evaluate(outputs);
  for (auto [first, tolerance] : {std::pair(0, 1e-6), {2, 1e-14}})
    for (int64_t i : llvm::seq(kCount)) {
      double x = drawn[first + 1].getAsDouble(i);
      double share =
          std::erf(x / std::numbers::sqrt2) / std::erf(std::numbers::sqrt2);
      ASSERT_NEAR((share + 1) / 2, drawn[first].getAsDouble(i), tolerance);
    }
}

TEST_F(StateTest, AGradientIsByEveryReadOfAVariable) {
  VariableOp variable = declare("w");
  Expr product = read(builder, variable) * read(builder, variable);
  Value only = unifyUses(builder, {"w"}).front();
  EXPECT_EQ(
      llvm::count(product.getValue().getDefiningOp()->getOperands(), only), 2);
  write(variable, product);
  read(builder, variable);
  EXPECT_THROW(unifyUses(builder, {"w"}), BuildError);
}

TEST_F(StateTest, AVariableThatNoGradientReachesIsNotUpdated) {
  VariableOp used = declare("used"), stopped = declare("stopped");
  Expr loss =
      read(builder, used) * apply<StopGradientOp>(read(builder, stopped));
  minimize(loss, {used, stopped, declare("unused")}, {});
  SmallVector<StringRef> written;
  builder.finish().walk(
      [&](WriteOp op) { written.push_back(op.getVariable()); });
  EXPECT_EQ(written,
            (SmallVector<StringRef>{kStepVariable, "kiln.average.used",
                                    "kiln.square_average.used", "used"}));
}

} // namespace
