//===- ExecutionTest.cpp - Tests of control flow and variables ------------===//

#include "Kiln/IR/Symbols.h"
#include "kiln/Interpreter/Interpreter.h"

#include "mlir/IR/Diagnostics.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"

#include <gtest/gtest.h>

using namespace kiln;

namespace {

struct ExecutionTest : testing::Test {
  /// Parses an entry that takes the scalar %k, beside the variable @total.
  void load(const std::string &resultType, const std::string &body) {
    context.loadDialect<KilnDialect>();
    module = mlir::parseSourceString<mlir::ModuleOp>(
        R"(!b = !kiln.tensor<[], i1>
           !i = !kiln.tensor<[], i64>
           !s = !kiln.tensor<[s], i64>
           !t = !kiln.tensor<[t], i64>
           kiln.variable @total : !i = dense<10> : tensor<i64>
           func.func @run(%k: !i) -> )" +
            resultType + R"( {
           %zero = kiln.constant 0 : i64 -> !i
           %one = kiln.constant 1 : i64 -> !i
           %positive = kiln.compare gt %k, %zero : !i)" +
            body + "\nreturn %r : " + resultType + "}",
        &context);
    ASSERT_TRUE(module);
    entry = *module->getOps<mlir::func::FuncOp>().begin();
    variables = getInitialValues(*module);
  }

  /// The elements of the result, or the error.
  std::string call(double k) {
    auto results = interpret(entry, Tensor::scalar(DType::I64, k), variables);
    if (!results)
      return toString(results.takeError());
    std::string text;
    llvm::raw_string_ostream os(text);
    llvm::interleave(results->front().getValues<int64_t>(), os, " ");
    return text;
  }

  std::string getScopeError() {
    std::string text;
    mlir::ScopedDiagnosticHandler handler(
        &context, [&](mlir::Diagnostic &error) { text = error.str(); });
    return succeeded(verifySymbolScopes(entry)) ? "" : text;
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::func::FuncOp entry;
  VariableValues variables;
};

TEST_F(ExecutionTest, ASplatTakesTheSizeWhereItIsUsed) {
  load("!s", R"(
    %sevens = kiln.constant 7 : i64 -> !s
    kiln.bind "s" = %k : !i
    %count = kiln.iota : !s
    %r = kiln.add %count, %sevens : !s)");
  EXPECT_EQ(getScopeError(), "");
  EXPECT_EQ(call(3), "7 8 9");
  EXPECT_EQ(call(-3), "");
}

TEST_F(ExecutionTest, ARequireRunsOnceItsSizesAreKnown) {
  load("!i", R"(
    kiln.bind "s" = %k : !i
    %count = kiln.iota : !s
    %r = kiln.reshape %count : !s -> !i
    kiln.require eq s, 1 else "{0} is not one" [s])");
  EXPECT_EQ(call(1), "0");
  EXPECT_EQ(call(2), "2 is not one");
}

TEST_F(ExecutionTest, ABranchNotTakenDoesNothing) {
  load("!i", R"(
    kiln.if %positive : (!b) -> () {
      kiln.write @total, %k : !i
      kiln.yield
    } else {
      kiln.require eq 0, 1 else "not positive" []
      kiln.yield
    }
    %r = kiln.read @total : !i)");
  EXPECT_EQ(call(4), "4");
  EXPECT_EQ(call(0), "not positive");
}

TEST_F(ExecutionTest, AFailedCallChangesNoVariable) {
  load("!i", R"(
    %old = kiln.read @total : !i
    %r = kiln.add %old, %k : !i
    kiln.write @total, %r : !i
    kiln.check %positive else "not positive" [] : !b)");
  EXPECT_EQ(call(1), "11");
  EXPECT_EQ(call(-5), "not positive");
  EXPECT_EQ(call(1), "12");
}

TEST_F(ExecutionTest, ACarriedValueGrows) {
  load("!t", R"(
    %none = kiln.iota : !kiln.tensor<[0], i64>
    %r = kiln.while %positive carry(%none) binds ["s", "t"]
        : (!b, !kiln.tensor<[0], i64>) -> !t {
    ^body(%old: !s):
      %new = kiln.iota : !kiln.tensor<[s + 1], i64>
      %size = kiln.size s + 1 : !i
      %more = kiln.compare lt %size, %k : !i
      kiln.yield %more, %new : !b, !kiln.tensor<[s + 1], i64>
    })");
  EXPECT_EQ(getScopeError(), "");
  EXPECT_EQ(call(3), "0 1 2");
  EXPECT_EQ(call(0), "");
}

TEST_F(ExecutionTest, AReverseScanKeepsRowsInPlace) {
  load("!s", R"(
    kiln.bind "s" = %k : !i
    %count = kiln.iota : !s
    %last, %r = kiln.scan s reverse carry(%one) over(%count)
        : (!i, !s) -> (!i, !s) {
    ^body(%sum: !i, %row: !i):
      %next = kiln.add %sum, %row : !i
      %same = kiln.opaque %next : !i
      kiln.yield %next, %same : !i, !i
    })");
  EXPECT_EQ(call(4), "7 7 6 4");
  EXPECT_EQ(call(0), "");
}

TEST_F(ExecutionTest, ASizeEndsWithItsBlock) {
  load("!s", R"(
    kiln.scan 1 carry() over() : () -> () {
      kiln.bind "s" = %k : !i
      kiln.yield
    }
    %r = kiln.iota : !s)");
  EXPECT_TRUE(StringRef(getScopeError()).contains("uses the size 's'"));
}

TEST_F(ExecutionTest, ASizeIsDefinedOnce) {
  load("!s", R"(
    kiln.bind "s" = %k : !i
    kiln.bind "s" = %one : !i
    %r = kiln.iota : !s)");
  EXPECT_TRUE(StringRef(getScopeError()).contains("'s' a second time"));
}

} // namespace
