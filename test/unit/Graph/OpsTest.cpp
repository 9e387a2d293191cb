//===- OpsTest.cpp - Values, shapes and misuse ----------------------------===//

#include "Checks.h"

using namespace kiln::graph;

namespace {

class Ops : public InBothModes {};
INSTANTIATE_TEST_SUITE_P(Graph, Ops, testing::Bool(), getModeName);

TEST_P(Ops, BroadcastTensorsNumbersAndSizes) {
  Tensor x = graph.placeholder("x", {"n", 1});
  Tensor row = graph.constant(floats({10, 20}));
  Tensor whole = cast(x, DType::I32);
  expect({x}, {floats({2, 1}, {1, -7})},
         {{x + row, {11, 21, 3, 13}},
          {1 - 2 * x / 4, {0.5, 4.5}},
          {-x / x.dim(0), {-0.5, 3.5}},
          {whole / 2, {0, -3}},
          {pow(x, 2), {1, 49}},
          {minimum(maximum(x, -2), 0.5), {0.5, -2}},
          {(x > 0) & (x <= 1), {1, 0}},
          {(x == 5) | ~(x != -7), {0, 1}},
          {where(x < 0, row, x), {1, 1, 10, 20}},
          {where(x >= 1, 0.5, 2), {0.5, 2}}});
}

TEST_P(Ops, MatchTheCLibrary) {
  Tensor x = graph.placeholder("x", {});
  const double a = 0.75;
  expect({x}, {0.75f},
         {{sqrt(x), {std::sqrt(a)}},
          {exp(x), {std::exp(a)}},
          {expm1(x), {std::expm1(a)}},
          {log(x), {std::log(a)}},
          {log1p(x), {std::log1p(a)}},
          {sin(x), {std::sin(a)}},
          {cos(x), {std::cos(a)}},
          {tanh(x), {std::tanh(a)}},
          {erf(x), {std::erf(a)}},
          {sigmoid(x), {1 / (1 + std::exp(-a))}},
          {gelu(x), {a * (1 + std::erf(a / std::sqrt(2))) / 2}},
          {relu(-x) + relu(x) + abs(-x), {2 * a}},
          {floor(x) + 10 * ceil(x) + 100 * round(x * 6), {410}}});
}

TEST_P(Ops, ReduceAndRearrange) {
  Tensor x = graph.placeholder("x", {"n", 3});
  Tensor at = graph.placeholder("at", {"k"}, DType::I64);
  expect({x, at},
         {floats({2, 3}, {1, 5, 3, 6, 2, 4}), std::vector<int64_t>{2, -3}},
         {{sum(x), {21}},
          {sum(x > 2), {4}},
          {x - mean(x, {-1}, true), {-2, 2, 0, 2, -2, 0}},
          {max(x, {0}), {6, 5, 4}},
          {min(x, {1}), {1, 2}},
          {argMax(x), {1, 0}},
          {transpose(x), {1, 6, 5, 2, 3, 4}},
          {sum(reshape(x, {-1, "n"}), {1}), {6, 9, 6}},
          {slice(x, 1, 0, 3, 2), {1, 3, 6, 4}},
          {slice(x, 0, x.dim(0) / 2, "n"), {6, 2, 4}},
          {concat({x, graph.full({"n", 1}, 9)}, 1), {1, 5, 3, 9, 6, 2, 4, 9}},
          {gather(x, at, 1), {3, 1, 4, 6}},
          {broadcastTo(graph.range("n"), {2, "n"}), {0, 1, 0, 1}},
          {matmul(x, transpose(x)), {35, 28, 28, 56}},
          {einsum("ij,ij->i", {x, x}), {35, 56}}});
}

TEST_P(Ops, SlideWindows) {
  Tensor x = graph.placeholder("x", {"n", 4, 2});
  Tensor ones = graph.full({3, 2, 1}, 1);
  Tensor perChannel = graph.constant(floats({2, 1, 2}, {1, 1, 2, -1}));
  expect({x}, {floats({1, 4, 2}, {1, 10, 2, 20, 3, 30, 4, 40})},
         {{conv(x, ones), {66, 99}},
          {conv(x, ones, {.strides = {2}, .padding = {1}}), {33, 99}},
          {conv(x, perChannel, {.dilations = {2}}, 2), {7, -20, 10, -20}},
          {maxPool(x, {2}), {2, 20, 4, 40}},
          {averagePool(x, {2}, {.padding = {1}}), {1, 10, 2.5, 25, 4, 40}}});
}

TEST_P(Ops, Normalize) {
  Tensor x = graph.placeholder("x", {"n", 2});
  Tensor v = graph.constant(floats({1, 4}));
  const double p = 1 / (1 + std::exp(2));
  expect({x}, {floats({1, 2}, {1, 3})},
         {{softmax(x), {p, 1 - p}},
          {logSoftmax(x), {std::log(p), std::log(1 - p)}},
          {normalize(x, {-1}, 3), {-0.5, 0.5}},
          {batchNorm(x, v * 2, v * 10, v, v, 0), {10, 36}},
          {crossEntropy(x, graph.full({"n"}, 0, DType::I64)), {-std::log(p)}},
          {meanSquaredError(x, x * 3), {20}}});
}

TEST_P(Ops, TakeAnySizeOfAnOpenDimension) {
  Tensor x = graph.placeholder("x", {"n", 2});
  Call call = prepare({x}, {x * 2});
  Array first = call({floats({1, 2}, {1, 2})})[0];
  EXPECT_TRUE(holds(call({floats({2, 2}, {3, 4, 5, 6})})[0], {6, 8, 10, 12}));
  EXPECT_TRUE(holds(call({floats({1, 2}, {0, 0})})[0], {0, 0}));
  EXPECT_EQ(call({floats({0, 2}, {})})[0].shape(), (Ints{0, 2}));
  EXPECT_TRUE(holds(first, {2, 4}));
}

TEST_P(Ops, ImplyNothingInCallsThatDoNotRunThem) {
  Tensor x = graph.placeholder("x", {"n"}), y = graph.placeholder("y", {"m"});
  Tensor both = x + y;
  Tensor twice = y * 2;
  expect({y}, {floats({3, 6, 9})}, {{twice / twice.dim(0), {2, 4, 6}}});
  Call add = prepare({x, y}, {both});
  EXPECT_TRUE(throws([&] { add({floats({1, 2}), floats({1, 2, 3})}); },
                     "cannot broadcast [2] with [3]"));
}

TEST_P(Ops, FailOnBadData) {
  Tensor x = graph.placeholder("x", {"n"});
  Tensor at = graph.placeholder("at", {}, DType::I32);
  check(x >= 0, "x must not be {negative}");
  check(graph.placeholder("other", {}, DType::Bool), "not this call's");
  Call call = prepare({x, at}, {gather(x, at), 6 / at});
  EXPECT_TRUE(
      throws([&] { call({floats({1, -2}), 1}); }, "x must not be {negative}"));
  EXPECT_TRUE(throws([&] { call({floats({1, 2}), 2}); }, "index 2 is out of"));
  EXPECT_TRUE(throws([&] { call({floats({1, 2}), 0}); }, "division by zero"));
  EXPECT_TRUE(throws([&] { call({floats({1, 1}, {1}), 0}); },
                     "input 'x' has shape [1, 1]"));
  EXPECT_TRUE(throws([&] { call({floats({1}), 0.5f}); },
                     "input 'at' has type float32"));
  EXPECT_TRUE(holds(call({floats({1, 2}), 1})[0], {2}));
}

TEST(Graph, DescribesTensors) {
  Tensor x = Graph().placeholder("x", {"batch", 3, 4}, DType::F64);
  Tensor flat = reshape(x, {-1, x.dim(-1)});
  EXPECT_EQ(flat.dtype(), DType::F64);
  EXPECT_EQ(flat.rank(), 2);
  EXPECT_EQ(flat.dim(0).str(), "3*batch");
  EXPECT_EQ(flat.dim(0).size(), std::nullopt);
  EXPECT_EQ((flat.shape()[1] * 2 - 1).size(), 7);
}

TEST(Graph, KeepsLargeIntegersExact) {
  Graph graph;
  Tensor zero = graph.full({}, 0, DType::U64);
  EXPECT_EQ(graph.evaluate(zero + (UINT64_MAX - 1)).values<uint64_t>()[0],
            UINT64_MAX - 1);
}

TEST(Graph, RefusesBadArrays) {
  EXPECT_TRUE(throws([] { floats({2, 2}, {1, 2, 3}); }, "has 4 elements"));
  EXPECT_TRUE(throws([] { floats({-1}, {1}); }, "cannot have the shape [-1]"));
  EXPECT_TRUE(throws([] { Array(1.f).values<int>(); }, "float32, not int32"));
  EXPECT_TRUE(throws([] { floats({1, 2}).item(); }, "has 2 elements"));
  EXPECT_TRUE(throws([] { Array().shape(); }, "handle is empty"));
}

TEST(Graph, RefusesBadOpsAndStaysUsable) {
  Graph graph;
  Tensor x = graph.placeholder("x", {2, 3}), whole = cast(x, DType::I8);
  Tensor foreign = Graph().placeholder("x", {2, 3});
  EXPECT_TRUE(throws([&] { x + transpose(x); },
                     "add: cannot broadcast [2, 3] with [3, 2]"));
  EXPECT_TRUE(throws([&] { x + whole; }, "float32 and int8"));
  EXPECT_TRUE(throws([&] { whole / 0.5; }, "0.5 is no int8"));
  EXPECT_TRUE(throws([&] { whole + 128; }, "128 is no int8"));
  EXPECT_TRUE(throws([&] { exp(whole); }, "exp: the operand must hold floats"));
  EXPECT_TRUE(throws([&] { where(x, x, x); }, "must hold bools"));
  EXPECT_TRUE(throws([&] { x + foreign; }, "another graph"));
  EXPECT_TRUE(throws([&] { reshape(x, foreign.shape()); }, "another graph"));
  EXPECT_TRUE(throws([&] { x + Tensor(); }, "handle is empty"));
  EXPECT_TRUE(throws([&] { maximum(1, 2); }, "must be a tensor"));
  EXPECT_TRUE(throws([&] { concat({}); }, "at least one tensor"));
  EXPECT_TRUE(throws([&] { sum(x, {2}); }, "axis 2 is out of range"));
  EXPECT_TRUE(throws([&] { x.dim(-3); }, "axis -3 is out of range"));
  EXPECT_TRUE(throws([&] { matmul(x, x); }, "matmul: "));
  EXPECT_TRUE(throws([&] { conv(x, x); }, "must have rank 3"));
  EXPECT_TRUE(throws([&] { graph.full({"k"}, 1); }, "open dimension 'k'"));
  EXPECT_TRUE(throws([&] { graph.placeholder("x", {}); }, "no other has"));
  EXPECT_TRUE(throws([&] { graph.placeholder("y", {-1}); }, "or a name"));
  Scope scope(graph, "layer");
  EXPECT_TRUE(throws([&] { reshape(x, {4}); }, "layer/reshape: cannot"));
  EXPECT_TRUE(holds(
      graph.evaluate(sum(x), {{x, floats({2, 3}, {1, 2, 3, 4, 5, 6})}}), {21}));
}

TEST(Graph, RefusesBadCalls) {
  Graph graph;
  Tensor x = graph.placeholder("x", {"n"}), y = x + 1;
  Array one = floats({1});
  EXPECT_TRUE(throws([&] { graph.evaluate(y); }, "placeholder 'x', which"));
  EXPECT_TRUE(throws([&] { graph.evaluate(graph.range("n")); },
                     "no input of this call has the open dimension 'n'"));
  EXPECT_TRUE(throws([&] { graph.evaluate(y, {{y, one}}); }, "only a place"));
  EXPECT_TRUE(throws([&] { graph.compile({x, x}, {y}); }, "given twice"));
  EXPECT_TRUE(throws([&] { graph.compile({x}, {}); }, "at least one output"));
  EXPECT_TRUE(throws([&] { Graph().evaluate(y); }, "another graph"));
  EXPECT_TRUE(throws([&] { graph.compile({x}, {y})({one, one}); },
                     "takes 1 inputs, but was given 2"));
  EXPECT_TRUE(throws([&] { graph.save("model.txt", {}); }, ".o, .so or .mlir"));
  EXPECT_TRUE(throws([&] { graph.save("model.o", {}); }, "at least one entry"));
  EXPECT_TRUE(
      throws([&] { graph.save("m.o", {{"a b", {x}, {{"y", y}}}}); }, "'a b'"));
}

TEST(Precision, RoundsTheOperandsOfAProduct) {
  Graph graph;
  Tensor x = graph.placeholder("x", {"n", 8});
  Tensor y = matmul(x, graph.full({8, 2}, 1));
  // bf16 has 7 bits of fraction, and f16 has 10.
  Array input = floats({1, 8}, Numbers(8, 1 + 0x1p-9));
  auto run = [&](DType precision) {
    return graph.compile({x}, {y}, {.precision = precision})({input}).front();
  };
  EXPECT_TRUE(holds(run(DType::BF16), {8, 8}));
  EXPECT_TRUE(holds(run(DType::F16), {8 + 0x1p-6, 8 + 0x1p-6}));
  EXPECT_TRUE(throws([&] { run(DType::I32); }, "F32, BF16 or F16"));
}

} // namespace
