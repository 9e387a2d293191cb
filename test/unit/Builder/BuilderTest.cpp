//===- BuilderTest.cpp - Tests of the IR that the builder makes -----------===//
//
// The values of the ops are tested end to end, against ONNX Runtime.
//
//===----------------------------------------------------------------------===//

#include "Kiln/IR/Symbols.h"
#include "kiln/Builder/ControlFlow.h"
#include "kiln/Builder/Ops.h"
#include "kiln/Builder/Windows.h"
#include "kiln/Interpreter/Interpreter.h"

#include "mlir/IR/Verifier.h"

#include <gtest/gtest.h>

using namespace kiln;
using namespace kiln::build;

namespace {

struct BuilderTest : testing::Test {
  Expr input(ArrayRef<Dim> shape, DType type = DType::F32) {
    return builder.addInput("x", type, shape);
  }

  /// Completes the entry, and gives the shape of its result.
  std::string finish(Expr result) {
    builder.addOutput("y", result);
    entry = builder.finish();
    EXPECT_TRUE(succeeded(mlir::verify(*module)));
    EXPECT_TRUE(succeeded(verifySymbolScopes(entry)));
    return toString(cast<TensorType>(entry.getResultTypes()[0]).getShape());
  }

  template <typename Op>
  int64_t count() {
    return llvm::range_size(entry.getOps<Op>());
  }

  /// The error of a call with float zeros of these shapes, or "".
  std::string call(ArrayRef<SmallVector<int64_t>> shapes) {
    SmallVector<Tensor, 0> inputs;
    for (ArrayRef<int64_t> shape : shapes)
      inputs.emplace_back(DType::F32, shape);
    return llvm::toString(interpret(entry, inputs).takeError());
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module =
      mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
  Builder builder{*module, "run"};
  mlir::func::FuncOp entry;
  Dim n = Dim::symbol("n"), m = Dim::symbol("m");
};

testing::AssertionResult contains(StringRef text, StringRef part) {
  if (text.contains(part))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the text is: " << text.str();
}

TEST_F(BuilderTest, ShapeArithmeticLeavesNoOps) {
  Expr x = input({n, m, 12});
  Expr shape = builder.sizes(x.getShape());
  Expr rows = reduce(Combiner::Mul, slice(shape, 0, 0, 2), 0, true);
  Expr target =
      concat({rows, take(shape, 0, 2, 1) / 4, builder.sizes(Dim(-1))}, 0);
  EXPECT_EQ(finish(reshape(x, builder.getDims(target, "it"))), "[m*n, 3, 4]");
  EXPECT_EQ(entry.front().getOperations().size(), 2u);
}

TEST_F(BuilderTest, SizesThatDataNeedsAreComputedDirectly) {
  Expr x = input({n, m});
  finish(x * convert(reduceAll(Combiner::Mul, builder.sizes({n, m})) + 1,
                     DType::F32));
  ASSERT_EQ(count<SizeOp>(), 1);
  EXPECT_EQ((*entry.getOps<SizeOp>().begin()).getValue(), n * m + 1);
  EXPECT_EQ(count<ReduceOp>(), 0);
}

TEST_F(BuilderTest, AnExactFloatRoundTripNeedsNoCheck) {
  input(n);
  Expr windows = apply<CeilOp>(convert(builder.size(n), DType::F32) / 7.0);
  Shape size = builder.getDims(convert(windows, DType::I64), "it");
  EXPECT_EQ(finish(iota(builder, size[0])), "[floordiv(n + 6, 7)]");
  EXPECT_EQ(count<CheckOp>(), 0);
}

TEST_F(BuilderTest, AnInexactFloatRoundTripIsChecked) {
  input(n);
  // 41 * (1.0f / 41) is just below 1.
  Expr scaled = convert(builder.size(n), DType::F32) * (1.0 / 41);
  Shape size = builder.getDims(convert(scaled, DType::I64), "it");
  EXPECT_EQ(finish(iota(builder, size[0])), "[floordiv(n, 41)]");
  EXPECT_EQ(call({{50}}), "");
  EXPECT_TRUE(contains(call({{41}}), "--dim"));
}

TEST_F(BuilderTest, AShapeCannotDependOnAnInput) {
  Expr sizes = input(Dim(2), DType::I64) + 1;
  EXPECT_THROW(builder.getDims(sizes, "it"), BuildError);
}

TEST_F(BuilderTest, SizesThatMustAgreeAreRequiredOnce) {
  Expr a = input({n, 3}), b = input({m, 3});
  Expr early = apply<ExpOp>(b);
  EXPECT_EQ(finish((a + early) * b), "[n, 3]");
  EXPECT_EQ(count<RequireOp>(), 1);
  // Only the argument is reshaped, since it keeps its own symbol.
  EXPECT_EQ(count<ReshapeOp>(), 1);
  EXPECT_EQ(toString(getShape(entry.getArgument(1))), "[m, 3]");
  EXPECT_EQ(call({{2, 3}, {2, 3}}), "");
  EXPECT_TRUE(contains(call({{2, 3}, {1, 3}}), "--dim m=1"));
}

TEST_F(BuilderTest, SizesThatCannotAgreeFailAtOnce) {
  Expr a = input({n, 3}), b = input(Dim(4));
  EXPECT_THROW(a + b, BuildError);
}

TEST_F(BuilderTest, ATableTooShortIsNotBlamedOnBroadcasting) {
  Expr x = input(n);
  Expr table = builder.splat(Dim(8), DType::F32, 1);
  EXPECT_EQ(finish(x + slice(table, 0, 0, n)), "[n]");
  EXPECT_TRUE(contains(call({{9}}), "cannot broadcast [9] with [8]"));
  EXPECT_FALSE(contains(call({{9}}), "--dim"));
}

TEST_F(BuilderTest, WeightsAreNeverRepeated) {
  Expr x = input({n, m, 4});
  Expr right = matmul(x, input({1, 4, 5}));
  EXPECT_EQ(finish(matmul(input({7, m}), right)), "[n, 7, 5]");
  EXPECT_EQ(count<DotOp>(), 2);
  EXPECT_EQ(count<BroadcastOp>(), 0);
}

TEST_F(BuilderTest, PositionsInRangeNeedNoCheck) {
  Expr x = input({n, 4});
  finish(gather(x, unsqueeze(iota(builder, n), 0), 0));
  EXPECT_EQ(count<CheckOp>() + count<RequireOp>() + count<SelectOp>(), 0);
}

TEST_F(BuilderTest, SamePaddingKeepsAShortFormula) {
  WindowOptions options;
  options.strides = {2};
  options.padding = WindowOptions::Padding::SameUpper;
  Expr x = input({1, n, 3});
  EXPECT_EQ(finish(conv(x, input({1, 3, 3, 8}), options)),
            "[1, floordiv(n + 1, 2), 8]");
  EXPECT_EQ(count<RequireOp>() + count<PadOp>(), 0);
}

TEST_F(BuilderTest, ATransposedConvolutionInsertsNoZeros) {
  WindowOptions options;
  options.strides = {2};
  options.low = options.high = {1};
  Expr x = input({1, n, 3});
  EXPECT_EQ(finish(convTranspose(x, input({1, 4, 3, 8}), options)),
            "[1, 2*n, 8]");
  EXPECT_EQ(count<PadOp>(), 0);
}

TEST_F(BuilderTest, AFormulaCannotGrowWithoutBound) {
  input({n, m});
  Expr size = builder.size(n) + m;
  for (int64_t i = 0; i < 30; ++i)
    size = apply<MaxOp>(size - n, m - size) + size / 3;
  EXPECT_THROW(builder.getDims(size, "it"), BuildError);
}

TEST_F(BuilderTest, WhatABranchLearnsEndsWithIt) {
  Expr x = input(Dim::symbol("n")), size = builder.size(x.getDim(0));
  auto onTrue = [&] {
    Expr four = conform(x, Dim(4), "x");
    EXPECT_TRUE(builder.tryGetConstant(size));
    return Exprs{-four};
  };
  Expr y = branch(size > 3, onTrue, [&] { return Exprs{x}; })[0];
  EXPECT_FALSE(builder.tryGetConstant(size));
  EXPECT_EQ(finish(y), "[n]");
  EXPECT_EQ(call({{2}}), "");
  EXPECT_NE(call({{5}}), "");
}

TEST_F(BuilderTest, LaterFactsDoNotReachBackToADataSize) {
  Expr x = input(Dim::symbol("n"));
  Expr y = branch(
      reduceAll(Combiner::Add, x) > 0, [&] { return Exprs{concat({x, x}, 0)}; },
      [&] { return Exprs{x}; })[0];
  EXPECT_TRUE(builder.dependsOnData(y.getDim(0)));
  EXPECT_EQ(finish(conform(y, Dim(3), "y")), "[3]");
  EXPECT_EQ(call({{3}}), "");
  EXPECT_NE(call({{2}}), "");
}

TEST_F(BuilderTest, OnlyCarriedSizesThatChangeDependOnData) {
  Expr x = input({Dim::symbol("n"), 2});
  Expr y = scan(builder, 3, x, {}, [&](ArrayRef<Expr> state, ArrayRef<Expr>) {
    return Trip{{concat({state[0], x}, 1)}};
  })[0];
  EXPECT_EQ(y.getDim(0), x.getDim(0));
  EXPECT_TRUE(builder.dependsOnData(y.getDim(1)));
  finish(y);
  EXPECT_EQ(call({{4, 2}}), "");
}

TEST_F(BuilderTest, RowsMayNotChangeSize) {
  Expr x = input(Dim(2));
  auto grow = [&](ArrayRef<Expr> state, ArrayRef<Expr>) {
    return Trip{{concat({state[0], x}, 0)}, {state[0]}};
  };
  EXPECT_THROW(scan(builder, 3, x, {}, grow), BuildError);
}

} // namespace
