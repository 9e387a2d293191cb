//===- DerivativesTest.cpp - Gradients and optimizers ---------------------===//

#include "Checks.h"

using namespace kiln::graph;
using Kind = OptimizerOptions::Kind;

namespace {

class Derivatives : public InBothModes {};
INSTANTIATE_TEST_SUITE_P(Graph, Derivatives, testing::Bool(), getModeName);

TEST_P(Derivatives, ComposeToAnyOrder) {
  Tensor x = graph.placeholder("x", {"n"}), v = graph.placeholder("v", {"n"});
  Tensor cube = x * x * x, slope = grad(cube, x);
  // The Hessian of sum(x)^2 / 2 + sum(x^3) is ones + diag(6 x).
  Tensor f = sum(x) * sum(x) / 2 + sum(cube);
  expect({x, v}, {floats({1, 2}), floats({10, 100})},
         {{slope, {3, 12}},
          {grad(slope, x), {6, 12}},
          {grad(grad(slope, x), x), {6, 6}},
          {grad(cube, v), {0, 0}},
          {jvp(cube * v, {x, v}, {v, x}), {301, 120016}},
          {jvp(grad(f, x), {x}, {v}), {170, 1310}}});
}

TEST_P(Derivatives, AreByJustTheTensorGiven) {
  Tensor x = graph.placeholder("x", {2}), same = cast(x, DType::F32);
  Tensor flat = reshape(x, {1, 2}), fixed = graph.full({}, 2);
  expect({x}, {floats({1, 2})},
         {{grad(x * 10 + same, same), {1, 1}},
          {grad(x * 10 + same, x), {11, 11}},
          {grad(reshape(flat, {2}) * x, flat), {1, 2}},
          {grad(x * fixed * fixed, fixed), {12}}});
}

TEST_P(Derivatives, CanBeStoppedOrReplaced) {
  Tensor x = graph.placeholder("x", {"n"});
  Variable gain = graph.variable("gain", 7.f);
  Tensor rounded = customGradient(
      round(x), {x}, [&](const Tensor &dy) { return Tensors{dy * gain * x}; });
  expect({x}, {floats({1.25, 2.75})},
         {{grad(x * stopGradient(x), x), {1.25, 2.75}},
          {rounded, {1, 3}},
          {grad(rounded * 2, x), {17.5, 38.5}}});
}

TEST_P(Derivatives, CountEveryReadOfAVariable) {
  Variable w = graph.variable("w", 2.f);
  Tensor x = graph.placeholder("x", {"n"}), one = graph.full({}, 1);
  // With x = {3, 5}, these are w^4, 15 w^2 and w^2.
  Tensor power = whileLoop(
      {one}, [](const Tensors &v) { return v[0] < 10; },
      [&](const Tensors &v) { return Tensors{v[0] * w}; })[0];
  Tensor product = scan({one}, {x}, [&](const Tensors &v, const Tensors &row) {
                     return ScanResult{{v[0] * row[0] * w}};
                   }).carried[0];
  Tensor square = w * cond(sum(x) > 0, [&] { return w; }, [&] { return one; });
  expect({x}, {floats({3, 5})},
         {{grad(power, w), {32}},
          {grad(product, w), {60}},
          {grad(product, x), {20, 12}},
          {grad(square, w), {4}},
          {jvp(square, {w}, {one}), {4}},
          {grad(grad(product, w), w), {30}}});
}

TEST_P(Derivatives, CanBeTakenInsideALoop) {
  // Newton's method for the square root of x.
  Tensor x = graph.placeholder("x", {});
  Tensor root = whileLoop(
      {x}, [&](const Tensors &v) { return abs(v[0] * v[0] - x) > 1e-5; },
      [&](const Tensors &v) {
        Tensor error = v[0] * v[0] - x;
        return Tensors{v[0] - error / grad(error, v[0])};
      })[0];
  expect({x}, {9.f}, {{root, {3}}, {grad(root, x), {1.0 / 6}}});
}

TEST_P(Derivatives, TrainWithSeparateOptimizers) {
  Variable a = graph.variable("a", 1.f), b = graph.variable("b", 1.f);
  Tensor loss = a * a + 3 * b;
  Optimizer adam(graph, {.learningRate = 0.25});
  Optimizer momentum(graph, {.kind = Kind::Momentum, .learningRate = 0.1});
  Call stepA = prepare({}, {adam.minimize(loss, {a})});
  Call stepB = prepare({}, {momentum.minimize(loss, {b})});

  // Adam's first step is as long as its learning rate.
  EXPECT_TRUE(holds(stepB({})[0], {4}));
  EXPECT_TRUE(holds(stepA({})[0], {3.1}));
  EXPECT_TRUE(holds(a.value(), {0.75}));
  momentum.learningRate().setValue(1.f);
  stepB({});
  EXPECT_TRUE(holds(b.value(), {0.7 - (0.9 * 3 + 3)}));
  EXPECT_EQ(graph.variables().size(), 2u);
}

TEST_P(Derivatives, TrainOnlyWhatTheGradientReaches) {
  Variable w = graph.variable("w", 1.f), frozen = graph.variable("frozen", 2.f);
  Variable running = graph.variable("running", 0.f);
  Tensor x = graph.placeholder("x", {});
  Tensor loss = graph.step([&] {
    running.assign(running + x);
    return w * stopGradient(frozen) * running;
  });
  Optimizer sgd(graph,
                {.kind = Kind::SGD, .learningRate = 0.5, .weightDecay = 0.1});
  Call train = prepare({x}, {sgd.minimize(loss)});
  train({3.f});
  EXPECT_TRUE(throws([&] { train({INFINITY}); }, "loss is not finite"));
  EXPECT_TRUE(holds(w.value(), {1 - 0.5 * (6 + 0.1)}));
  EXPECT_TRUE(holds(frozen.value(), {2}));
  EXPECT_TRUE(holds(running.value(), {3}));
}

TEST_P(Derivatives, TrainInsideALoop) {
  Variable w = graph.variable("w", 0.f);
  Optimizer sgd(graph, {.kind = Kind::SGD, .learningRate = 0.25});
  Tensor targets = graph.placeholder("targets", {"n"});
  ScanResult steps =
      scan({}, {targets}, [&](const Tensors &, const Tensors &y) {
        return ScanResult{{}, {sgd.minimize(meanSquaredError(w, y[0]))}};
      });
  expect({targets}, {floats({8, 8, 8})},
         {{steps.outputs[0], {64, 16, 4}}, {w, {7}}});
}

Tensor dense(const Tensor &x, const std::string &name, int64_t units) {
  Graph graph = x.graph();
  Scope scope(graph, name);
  Variable w = graph.variable("w", {x.dim(-1), units}, Initializer::normal(1));
  return matmul(x, w) + graph.variable("b", {units}, Initializer::constant(0));
}

TEST(Graph, LearnsExclusiveOr) {
  Graph graph(1);
  Tensor x = graph.placeholder("x", {"batch", 2});
  Tensor labels = graph.placeholder("labels", {"batch"}, DType::I32);
  Tensor logits = dense(tanh(dense(x, "hidden", 8)), "output", 2);
  Optimizer adam(graph, {.learningRate = 0.05});
  Function train =
      graph.compile({x, labels}, {adam.minimize(crossEntropy(logits, labels))});
  Array xs = floats({4, 2}, {0, 0, 0, 1, 1, 0, 1, 1});
  double loss = 1;
  for (int step = 0; step < 200; ++step)
    loss = train({xs, std::vector{0, 1, 1, 0}})[0].item();
  EXPECT_LT(loss, 0.01);
  EXPECT_TRUE(holds(graph.evaluate(argMax(logits), {{x, xs}}), {0, 1, 1, 0}));
}

TEST(Graph, RefusesBadDerivatives) {
  Graph graph;
  Variable w = graph.variable("w", 1.f);
  Tensor x = graph.full({2}, 1);
  auto changeW = [&] {
    w.assign(w * 2);
    return w;
  };
  auto withBackward = [&](const Tensors &gradients) {
    customGradient(x, {x}, [&](const Tensor &) { return gradients; });
  };
  EXPECT_TRUE(throws([&] { grad(x, graph.range(2)); }, "not int64"));
  EXPECT_TRUE(throws([&] { jvp(x, {x}, {}); }, "a direction for each"));
  EXPECT_TRUE(throws([&] { jvp(x, {x}, {w}); }, "must have shape [2]"));
  EXPECT_TRUE(throws([&] { withBackward({}); }, "gave 0 gradients for 1"));
  EXPECT_TRUE(throws([&] { withBackward({w}); }, "must have shape [2]"));
  EXPECT_TRUE(throws([&] { grad(cond(w > 0, changeW, changeW), w); },
                     "both reads and assigns"));
  EXPECT_TRUE(throws([&] { std::ignore = Optimizer(graph).minimize(x); },
                     "does not depend on any variable"));
  EXPECT_TRUE(
      throws([&] { Optimizer(graph, {.learningRate = -1}); }, "learning rate"));
}

} // namespace
