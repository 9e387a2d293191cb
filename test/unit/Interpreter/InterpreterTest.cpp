//===- InterpreterTest.cpp - Tests of what each op means ------------------===//

#include "kiln/Interpreter/Interpreter.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/Format.h"

#include <cmath>
#include <gtest/gtest.h>

using namespace kiln;

static std::string print(const Tensor &tensor) {
  std::string text;
  llvm::raw_string_ostream os(text);
  for (int64_t i = 0; i < tensor.getNumElements(); ++i) {
    os << (i ? " " : "");
    if (!isFloat(tensor.getDType()))
      os << tensor.getAsInteger(i);
    else if (std::isnan(tensor.getAsDouble(i)))
      os << "nan";
    else
      os << llvm::format("%.5g", tensor.getAsDouble(i));
  }
  return text;
}

/// The elements of the first result of the function in `source`, or the error.
static std::string runFunction(const std::string &source,
                               ArrayRef<Tensor> inputs) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<KilnDialect>();
  auto module = mlir::parseSourceString<mlir::ModuleOp>(source, &context);
  if (!module)
    return "invalid IR";
  auto results =
      interpret(*module->getOps<mlir::func::FuncOp>().begin(), inputs);
  return results ? print(results->front()) : toString(results.takeError());
}

static std::string spellType(const Tensor &tensor) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<KilnDialect>();
  std::string text;
  llvm::raw_string_ostream(text) << getTensorType(&context, tensor);
  return text;
}

/// Runs `op`, which names `inputs` %a, %b, ..., their types !a, !b, ... and its
/// result's type !r. That is `result` if given, and otherwise !a.
static std::string run(const std::string &op, ArrayRef<Tensor> inputs,
                       const std::string &result = "") {
  std::string source, arguments;
  for (auto [i, input] : llvm::enumerate(inputs)) {
    std::string name(1, char('a' + i));
    source += "!" + name + " = " + spellType(input) + "\n";
    arguments += (i ? ", %" : "%") + name + ": !" + name;
  }
  source += "!r = " + (result.empty() ? "!a" : "!kiln.tensor<" + result + ">");
  return runFunction(source + "\nfunc.func @run(" + arguments +
                         ") -> !r {\n%r = kiln." + op + "\nreturn %r : !r\n}",
                     inputs);
}

static Tensor make(DType type, ArrayRef<double> values,
                   ArrayRef<int64_t> shape = {}) {
  Tensor tensor(type, std::ssize(values));
  for (auto [i, value] : llvm::enumerate(values))
    tensor.setFromDouble(int64_t(i), value);
  return shape.empty() ? tensor : tensor.reshape(shape);
}

static Tensor f32(ArrayRef<double> values, ArrayRef<int64_t> shape = {}) {
  return make(DType::F32, values, shape);
}
static Tensor i8(ArrayRef<double> values) { return make(DType::I8, values); }
static Tensor u8(ArrayRef<double> values) { return make(DType::U8, values); }
static Tensor i64(ArrayRef<double> values, ArrayRef<int64_t> shape = {}) {
  return make(DType::I64, values, shape);
}

/// 1, 2, 3, ... in a tensor of `shape`.
static Tensor counting(ArrayRef<int64_t> shape) {
  Tensor tensor(DType::F32, shape);
  for (auto [i, value] : llvm::enumerate(tensor.getMutableValues<float>()))
    value = float(i + 1);
  return tensor;
}

static std::string unary(const std::string &name, const Tensor &a) {
  return run(name + " %a : !a", a);
}
static std::string binary(const std::string &name, const Tensor &a,
                          const Tensor &b) {
  return run(name + " %a, %b : !a", {a, b});
}

TEST(Elementwise, IntegersWrap) {
  EXPECT_EQ(binary("add", i8({127, -128}), i8({1, -1})), "-128 127");
  EXPECT_EQ(binary("sub", u8({0}), u8({1})), "255");
  EXPECT_EQ(binary("mul", i8({16, -7}), i8({17, 3})), "16 -21");
  EXPECT_EQ(unary("neg", i8({-128, 5})), "-128 -5");
  EXPECT_EQ(unary("abs", i8({-128, -5, 5})), "-128 5 5");
  EXPECT_EQ(unary("abs", u8({200, 0})), "200 0");
  EXPECT_EQ(binary("div", i64({-0x1p63}), i64({-1})), "-9223372036854775808");
  EXPECT_EQ(binary("rem", i64({-0x1p63}), i64({-1})), "0");
}

TEST(Elementwise, IntegerDivisionAndPower) {
  EXPECT_EQ(binary("div", i8({7, -7, 7}), i8({2, 2, 0})), "3 -3 0");
  EXPECT_EQ(binary("div", u8({200}), u8({255})), "0");
  EXPECT_EQ(binary("rem", i8({7, -7, 7}), i8({-2, 2, 0})), "1 -1 0");
  EXPECT_EQ(binary("pow", i8({3, 0, 2, -1, -1, 1, 0}),
                   i8({5, 0, -1, -3, -2, -9, -1})),
            "-13 1 0 -1 1 1 0");
}

TEST(Elementwise, Bits) {
  EXPECT_EQ(unary("not", u8({1})), "254");
  EXPECT_EQ(unary("not", make(DType::Bool, {0, 1})), "1 0");
  EXPECT_EQ(binary("and", i8({12}), i8({10})), "8");
  EXPECT_EQ(binary("or", i8({12}), i8({10})), "14");
  EXPECT_EQ(binary("xor", i8({12}), i8({-1})), "-13");
  EXPECT_EQ(binary("shl", i8({1, 1, 1}), i8({7, 8, -1})), "-128 0 0");
  EXPECT_EQ(binary("shr", i8({-8, -8, 8}), i8({2, 8, -1})), "-2 -1 0");
  EXPECT_EQ(binary("shr", u8({248, 248}), u8({2, 8})), "62 0");
}

TEST(Elementwise, Floats) {
  EXPECT_EQ(binary("sub", f32({0, -0.0}), f32({0, 0})), "0 -0");
  EXPECT_EQ(binary("div", f32({1, 0}), f32({-0.0, 0})), "-inf nan");
  EXPECT_EQ(binary("rem", f32({-5.5}), f32({2})), "-1.5");
  EXPECT_EQ(binary("pow", f32({-2, NAN, -2}), f32({3, 0, 0.5})), "-8 1 nan");
  EXPECT_EQ(binary("max", f32({NAN, 1, 1}), f32({1, NAN, 2})), "nan nan 2");
  EXPECT_EQ(binary("min", f32({NAN, 1, 1}), f32({1, NAN, 2})), "nan nan 1");
  EXPECT_EQ(unary("round", f32({0.5, 1.5, 2.5, -0.5})), "0 2 2 -0");
  EXPECT_EQ(unary("sigmoid", f32({-INFINITY, INFINITY})), "0 1");
  EXPECT_EQ(
      binary("add", make(DType::F16, {2048, 65504}), make(DType::F16, {1, 16})),
      "2048 inf");
}

TEST(Elementwise, MathAtOneHalf) {
  const std::pair<const char *, const char *> cases[] = {
      {"floor", "0"},       {"ceil", "1"},          {"sqrt", "0.70711"},
      {"exp", "1.6487"},    {"expm1", "0.64872"},   {"log", "-0.69315"},
      {"log1p", "0.40547"}, {"sigmoid", "0.62246"}, {"erf", "0.5205"},
      {"sin", "0.47943"},   {"cos", "0.87758"},     {"tan", "0.5463"},
      {"asin", "0.5236"},   {"acos", "1.0472"},     {"atan", "0.46365"},
      {"sinh", "0.5211"},   {"cosh", "1.1276"},     {"tanh", "0.46212"},
      {"asinh", "0.48121"}, {"acosh", "nan"},       {"atanh", "0.54931"},
      {"gelu", "0.34573"}};
  for (auto [name, expected] : cases)
    EXPECT_EQ(unary(name, f32({0.5})), expected) << name;
  EXPECT_EQ(run("gelu %a approximate : !a", f32({0.5})), "0.34571");
}

TEST(Elementwise, CompareAndSelect) {
  Tensor a = f32({1, 2, 3, NAN}), b = f32({2, 2, 2, NAN});
  const std::pair<std::string, const char *> cases[] = {
      {"eq", "0 1 0 0"}, {"ne", "1 0 1 1"}, {"lt", "1 0 0 0"},
      {"le", "1 1 0 0"}, {"gt", "0 0 1 0"}, {"ge", "0 1 1 0"}};
  for (const auto &[name, expected] : cases)
    EXPECT_EQ(run("compare " + name + " %a, %b : !a", {a, b}, "[4], i1"),
              expected);
  EXPECT_EQ(
      run("select %c, %a, %b : !a", {a, b, make(DType::Bool, {1, 0, 0, 1})}),
      "1 2 2 nan");
}

TEST(Elementwise, Convert) {
  auto convert = [](const Tensor &a, const std::string &type) {
    return run("convert %a : !a -> !r", a,
               "[" + std::to_string(a.getNumElements()) + "], " + type);
  };
  EXPECT_EQ(convert(f32({-1.9, 300, -300, NAN}), "i8"), "-1 127 -128 0");
  EXPECT_EQ(convert(f32({-1.9, 300}), "ui8"), "0 255");
  EXPECT_EQ(convert(f32({1e19}), "i64"), "9223372036854775807");
  EXPECT_EQ(convert(f32({-0.0, 0.25, NAN}), "i1"), "0 1 1");
  EXPECT_EQ(convert(i64({256, -1}), "ui8"), "0 255");
  EXPECT_EQ(convert(i64({256}), "i1"), "1");
  EXPECT_EQ(convert(make(DType::U64, {0x1p63}), "f32"), "9.2234e+18");
  EXPECT_EQ(convert(f32({257, 259}), "bf16"), "256 260");
}

TEST(Data, Sources) {
  EXPECT_EQ(run("iota : !r", {}, "[3], i64"), "0 1 2");
  EXPECT_EQ(run("constant 2.5 : f32 -> !r", {}, "[2], f32"), "2.5 2.5");
  EXPECT_EQ(run("constant dense<[4, 5]> : tensor<2xi8>", {}, "[2], i8"), "4 5");
  EXPECT_EQ(run("weight \"w\" : !r", {}, "[2], f32"),
            "weight 'w' has no value");
}

TEST(Data, Views) {
  Tensor a = counting({2, 3});
  EXPECT_EQ(run("transpose %a by [1, 0] : !a -> !r", a, "[3, 2], f32"),
            "1 4 2 5 3 6");
  EXPECT_EQ(run("broadcast %a along [1] : !a -> !r", a, "[2, 2, 3], f32"),
            "1 2 3 1 2 3 4 5 6 4 5 6");
  EXPECT_EQ(run("reshape %a : !a -> !r", a, "[6], f32"), "1 2 3 4 5 6");
  EXPECT_EQ(
      run("slice %a from [1, 2] step [-1, -2] : !a -> !r", a, "[2, 2], f32"),
      "6 4 3 1");
}

TEST(Data, TransposesMoreThanOneStrip) {
  std::string expected;
  for (int column = 1; column <= 2; ++column)
    for (int row = 0; row < 70; ++row)
      expected += std::to_string(row * 2 + column) + " ";
  EXPECT_EQ(run("transpose %a by [1, 0] : !a -> !r", counting({70, 2}),
                "[2, 70], f32") +
                " ",
            expected);
}

TEST(Data, PadAndConcat) {
  EXPECT_EQ(run("pad %a, %b low [1, 0] high [0, 1] : (!a, !b) -> !r",
                {counting({1, 2}), Tensor::scalar(DType::F32, 9)},
                "[2, 3], f32"),
            "9 9 9 1 2 9");
  EXPECT_EQ(run("concat %a, %b, %c along 1 : (!a, !b, !c) -> !r",
                {counting({2, 2}), counting({2, 0}), counting({2, 1})},
                "[2, 3], f32"),
            "1 2 1 3 4 2");
}

TEST(Data, Gather) {
  EXPECT_EQ(run("gather %a[%b] along 1 batch 0 : (!a, !b) -> !r",
                {counting({2, 3}), i64({1, -4, 7})}),
            "2 1 3 5 4 6");
  EXPECT_EQ(run("gather %a[%b] along 1 batch 1 : (!a, !b) -> !r",
                {counting({2, 3}), i64({2, 0})}, "[2], f32"),
            "3 4");
  EXPECT_EQ(run("gather %a[%b] along 0 batch 0 : (!a, !b) -> !r",
                {counting({0}), i64({0, 1})}, "[2], f32"),
            "0 0");
}

TEST(Data, Scatter) {
  Tensor inputs[] = {counting({3}), i64({2, 3, 2, -1}), f32({10, 20, 30, 40})};
  EXPECT_EQ(
      run("scatter %a[%b], %c along 0 batch 0 : (!a, !b, !c) -> !r", inputs),
      "1 2 30");
  EXPECT_EQ(
      run("scatter %a[%b], %c with add along 0 batch 0 : (!a, !b, !c) -> !r",
          inputs),
      "1 2 43");
}

TEST(Data, ArgSortIsStableWithNanLargest) {
  Tensor a = f32({2, NAN, 1, 2, INFINITY});
  EXPECT_EQ(run("argsort %a : !a -> !r", a, "[5], i64"), "2 0 3 4 1");
  EXPECT_EQ(run("argsort %a descending : !a -> !r", a, "[5], i64"),
            "1 4 0 3 2");
}

TEST(Data, PackAndUnpack) {
  EXPECT_EQ(
      run("pack %a batch 0 : !a -> !r", counting({2, 3}), "[2, 2, 2], f32"),
      "1 2 4 5 3 0 6 0");
  EXPECT_EQ(
      run("pack %a batch 1 : !a -> !r", counting({2, 3}), "[2, 2, 2], f32"),
      "1 2 3 0 4 5 6 0");
  EXPECT_EQ(
      run("unpack %a batch 0 : !a -> !r", counting({2, 2, 2}), "[2, 3], f32"),
      "1 2 5 3 4 7");
}

TEST(Reductions, ReduceAndCumulate) {
  EXPECT_EQ(run("reduce add %a along [0, 2] : !a -> !r", counting({2, 2, 2}),
                "[2], f32"),
            "14 22");
  EXPECT_EQ(
      run("reduce max %a along [1] : !a -> !r", counting({2, 0}), "[2], f32"),
      "-inf -inf");
  EXPECT_EQ(run("reduce min %a along [0] : !a -> !r", u8({}), "[], ui8"),
            "255");
  EXPECT_EQ(
      run("reduce max %a along [0] : !a -> !r", f32({1, NAN, 2}), "[], f32"),
      "nan");
  EXPECT_EQ(run("reduce add %a along [0] : !a -> !r",
                make(DType::F16, {2048, 1, 1}), "[], f16"),
            "2050");
  EXPECT_EQ(run("cumulate mul %a along 0 : !a", counting({3, 2})),
            "1 2 3 8 15 48");
}

TEST(Reductions, Dot) {
  std::string dot = "dot %a, %b : (!a, !b) -> !r";
  EXPECT_EQ(run(dot, {counting({2, 3}), counting({3, 2})}, "[2, 2], f32"),
            "22 28 49 64");
  EXPECT_EQ(run(dot, {counting({2, 2}), counting({2, 2, 1})}, "[2, 1], f32"),
            "5 25");
  EXPECT_EQ(run(dot, {counting({1, 0}), counting({0, 2})}, "[1, 2], f32"),
            "0 0");
}

TEST(Reductions, Conv) {
  EXPECT_EQ(run("conv %a, %b strides [2] dilations [2] low [1] high [1] : "
                "(!a, !b) -> !r",
                {counting({1, 5, 1}), f32({10, 1}, {1, 2, 1, 1})},
                "[1, 3, 1], f32"),
            "2 24 40");
  EXPECT_EQ(run("conv %a, %b strides [1, 1] dilations [1, 1] low [0, 0] high "
                "[0, 0] : (!a, !b) -> !r",
                {counting({1, 2, 1, 2}), counting({2, 2, 1, 1, 2})},
                "[1, 1, 1, 4], f32"),
            "10 14 38 44");
}

TEST(Reductions, PoolLeavesOutThePadding) {
  EXPECT_EQ(run("pool max %a sizes [2] strides [2] dilations [1] low [1] high "
                "[0] : (!a) -> !r",
                f32({-3, -2, -1}, {1, 3, 1}), "[1, 2, 1], f32"),
            "-3 -1");
}

TEST(Composites, Norms) {
  Tensor a = f32({1000, 5, 1001, 5}, {2, 2});
  EXPECT_EQ(run("softmax %a along [0] : !a", a), "0.26894 0.5 0.73106 0.5");
  EXPECT_EQ(run("log_softmax %a along [0] : !a", a),
            "-1.3133 -0.69315 -0.31326 -0.69315");
  EXPECT_EQ(run("layer_norm %a along [0] epsilon 0.75 : !a", a),
            "-0.5 0 0.5 0");
  EXPECT_EQ(run("batch_norm %a, %b, %c, %d, %e along 0 epsilon 1.0 : !a, !b",
                {counting({2, 2}), f32({2, 3}), f32({10, 20}), f32({1, 2}),
                 f32({3, 8})}),
            "10 11 21 22");
}

TEST(Composites, Attention) {
  Tensor inputs[] = {f32({2, 2}, {2, 1}), f32({0, 1}, {2, 1}),
                     f32({0, 10}, {2, 1}),
                     f32({0, 0, -INFINITY, -INFINITY}, {2, 2})};
  std::string op = "attention %a, %b, %c bias %d scale 0.5";
  std::string types = " : (!a, !b, !c, !d) -> !r";
  EXPECT_EQ(run(op + types, inputs), "7.3106 nan");
  EXPECT_EQ(run(op + " zero_nan" + types, inputs), "7.3106 0");
}

TEST(Functions, Fusion) {
  EXPECT_EQ(run("fusion(%a) : (!a) -> !r { ^bb0(%x: !a): "
                "%y = kiln.mul %x, %x : !a  kiln.yield %y : !a }",
                f32({2, 3})),
            "4 9");
}

TEST(Functions, RequiresRunBeforeChecks) {
  std::string source = R"(
    !x = !kiln.tensor<[n], f32>
    !size = !kiln.tensor<[], i64>
    func.func @run(%x: !x, %y: !x) -> !x {
      %n = kiln.size 2*n : !size
      %limit = kiln.constant 4 : i64 -> !size
      %ok = kiln.compare lt %n, %limit : !size
      kiln.check %ok else "{{twice} is {0}" [%n] : !kiln.tensor<[], i1>, !size
      kiln.require le n, 2 else "{1} is above {0}" [2, n] loc("limit")
      return %x : !x
    })";
  auto runWith = [&](int64_t x, int64_t y) {
    return runFunction(source, {counting({x}), counting({y})});
  };
  EXPECT_EQ(runWith(1, 1), "1");
  EXPECT_EQ(runWith(2, 2), "{twice} is 4");
  EXPECT_EQ(runWith(3, 3), "node 'limit': 3 is above 2");
  EXPECT_EQ(runWith(1, 2), "input 'input1' is float32[2], but the model needs "
                           "float32[n], which here is float32[1]");
}

TEST(Functions, SizesThatNothingRequiredAreAnError) {
  EXPECT_EQ(runFunction(R"(
    !x = !kiln.tensor<[n], f32>
    !y = !kiln.tensor<[2], f32>
    func.func @run(%x: !x) -> !y {
      %y = kiln.slice %x from [0] step [1] : !x -> !y
      return %y : !y
    })",
                        counting({1})),
            "kiln.slice is not valid for these input sizes");
}
