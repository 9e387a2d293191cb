//===- StateTest.cpp - Variables, random numbers and control flow ---------===//

#include "Checks.h"

using namespace kiln::graph;

namespace {

class State : public InBothModes {};
INSTANTIATE_TEST_SUITE_P(Graph, State, testing::Bool(), getModeName);

TEST_P(State, ReadsAndAssignsInOrder) {
  Variable v = graph.variable("v", 1.f);
  Tensor before = v;
  Tensor between = graph.step([&] {
    v.assign(v + 1);
    Tensor seen = v;
    v.assign(v * 10);
    return seen;
  });
  Tensor after = v;
  expect({}, {}, {{after, {1}}});
  expect({}, {}, {{after, {20}}, {between, {2}}, {before, {1}}});
  EXPECT_EQ(v.value().item(), 20);
}

TEST_P(State, ChangesNothingInACallThatFails) {
  Variable total = graph.variable("total", 0.f);
  Tensor x = graph.placeholder("x", {});
  Call add = prepare({x}, {graph.step([&] {
                       total.assign(total + x);
                       check(total < 10, "the total is too large");
                       return total;
                     })});
  add({4.f});
  EXPECT_TRUE(throws([&] { add({7.f}); }, "the total is too large"));
  EXPECT_EQ(total.value().item(), 4);
  EXPECT_EQ(add({5.f})[0].item(), 9);
}

TEST(Graph, SharesVariablesBetweenAllWaysToRun) {
  Graph graph;
  Variable v = graph.variable("v", 1.f);
  auto update = [&](float scale, float offset) {
    return graph.step([&] {
      v.assign(v * scale + offset);
      return v;
    });
  };
  Tensor addOne = update(1, 1);
  Function increment = graph.compile({}, {addOne});
  {
    Function twice = graph.compile({}, {update(2, 0)});
    increment({});
    EXPECT_EQ(twice({})[0].item(), 4);
    EXPECT_EQ(graph.evaluate(addOne).item(), 5);
    EXPECT_EQ(increment({})[0].item(), 6);
    v.setValue(100.f);
    EXPECT_EQ(twice({})[0].item(), 200);
  }
  EXPECT_EQ(increment({})[0].item(), 201);
  EXPECT_EQ(v.value().item(), 201);
}

Tensor scale(const Tensor &x, const std::string &name) {
  Scope scope(x.graph(), name);
  return x * x.graph().variable("gain", {x.dim(-1)}, Initializer::constant(2));
}

TEST(Graph, SharesALayersVariablesByName) {
  Graph graph;
  Tensor x = graph.full({2}, 1);
  Tensor y = scale(scale(scale(x, "a"), "b"), "a");
  std::vector<Variable> all = graph.variables();
  ASSERT_EQ(all.size(), 2u);
  EXPECT_EQ(all[0].name(), "a/gain");
  EXPECT_EQ(all[1].name(), "b/gain");
  all[0].setValue(floats({3, 5}));
  EXPECT_TRUE(holds(graph.evaluate(y), {18, 50}));
  EXPECT_TRUE(throws([&] { scale(graph.full({3}, 1), "a"); },
                     "'a/gain' exists as float32[2]"));
}

TEST(Graph, RefusesBadVariables) {
  Graph graph;
  Variable v = graph.variable("v", floats({1, 2}));
  Tensor x = graph.placeholder("x", {"n"});
  auto assign = [&](const Tensor &value) {
    std::ignore = graph.step([&] {
      v.assign(value);
      return value;
    });
  };
  EXPECT_TRUE(throws([&] { v.assign(x); }, "inside Graph::step"));
  EXPECT_TRUE(throws([&] { assign(graph.full({3}, 0)); }, "shape [2]"));
  EXPECT_TRUE(throws([&] { assign(graph.range(2)); }, "has type float32"));
  EXPECT_TRUE(throws([&] { v.setValue(1.f); }, "must have shape [2]"));
  EXPECT_TRUE(throws([&] { v.setValue(std::vector{1, 2}); }, "type int32"));
  EXPECT_TRUE(throws([&] { graph.variable("w", x.shape(), {}); }, "fixed"));
  EXPECT_TRUE(throws([&] { graph.variable("kiln.step", 1); }, "be called"));
  EXPECT_TRUE(throws(
      [&] { graph.variable("w", {2}, Initializer::normal(1), DType::I32); },
      "floating-point"));
}

TEST(Graph, InitializesBySeedAndName) {
  auto draw = [](uint64_t seed, const std::string &name) {
    return getNumbers(
        Graph(seed).variable(name, {100}, Initializer::uniform(2, 3)).value());
  };
  Numbers values = draw(1, "w");
  EXPECT_EQ(values, draw(1, "w"));
  EXPECT_NE(values, draw(2, "w"));
  EXPECT_NE(values, draw(1, "v"));
  for (double value : values)
    EXPECT_TRUE(value >= 2 && value <= 3) << value;
}

TEST_P(State, DrawsFromEachDistribution) {
  Shape shape = {20000};
  Tensor u = graph.uniform(shape), n = graph.normal(shape);
  Tensor t = graph.truncatedNormal(shape);
  Tensor kept = dropout(graph.full(shape, 3), 0.25);
  Call call = prepare({}, {mean(u), mean(n * n), mean(t * t), max(abs(t)),
                           mean(kept), max(kept)});
  std::vector<Array> first = call({});
  // Each bound is about five standard errors.
  EXPECT_NEAR(first[0].item(), 0.5, 0.01);
  EXPECT_NEAR(first[1].item(), 1, 0.05);
  EXPECT_NEAR(first[2].item(), 0.7737, 0.035);
  EXPECT_LE(first[3].item(), 2);
  EXPECT_NEAR(first[4].item(), 3, 0.06);
  EXPECT_FLOAT_EQ(first[5].item(), 4);
  EXPECT_NE(call({})[0].item(), first[0].item());
}

TEST(Graph, DrawsOneSequenceInEitherMode) {
  Graph a(7), b(7), c(8);
  Tensor fromA = a.uniform({4}), fromB = b.uniform({4});
  Function compiled = b.compile({}, {fromB});
  Numbers first = getNumbers(a.evaluate(fromA));
  EXPECT_EQ(first, getNumbers(compiled({})[0]));
  EXPECT_EQ(getNumbers(a.evaluate(fromA)), getNumbers(b.evaluate(fromB)));
  EXPECT_EQ(getNumbers(a.evaluate(fromA)), getNumbers(compiled({})[0]));
  EXPECT_NE(first, getNumbers(c.evaluate(c.uniform({4}))));
}

TEST_P(State, RunsOnlyTheBranchTaken) {
  Variable count = graph.variable("count", 0);
  Tensor x = graph.placeholder("x", {"n"});
  Tensor y = cond(
      sum(x) > 0,
      [&] {
        count.assign(count + 1);
        check(x > 0, "some are negative");
        return concat({x, x});
      },
      [&] { return -x; });
  Call call = prepare({x}, {y / y.dim(0)});
  EXPECT_TRUE(holds(call({floats({2, -4})})[0], {-1, 2}));
  EXPECT_TRUE(holds(call({floats({4, 8})})[0], {1, 2, 1, 2}));
  EXPECT_TRUE(throws([&] { call({floats({4, -1})}); }, "some are negative"));
  EXPECT_EQ(count.value().item(), 1);
}

TEST_P(State, LoopsWhileAConditionHolds) {
  // The Collatz sequence, with the number of trips in a variable.
  Variable trips = graph.variable("trips", 0);
  Tensor start = graph.placeholder("start", {}, DType::I32);
  int recorded = 0;
  Tensors last = whileLoop(
      {start, reshape(start, {1})}, [](const Tensors &v) { return v[0] != 1; },
      [&](const Tensors &v) -> Tensors {
        ++recorded;
        trips.assign(trips + 1);
        Tensor next = where((v[0] & 1) == 0, v[0] / 2, 3 * v[0] + 1);
        return {next, concat({v[1], reshape(next, {1})})};
      });
  Call call = prepare({start}, {last[1]});
  EXPECT_TRUE(holds(call({3})[0], {3, 10, 5, 16, 8, 4, 2, 1}));
  EXPECT_TRUE(holds(call({1})[0], {1}));
  EXPECT_EQ(trips.value().item(), 7);
  EXPECT_EQ(recorded, 1);
}

TEST_P(State, ScansInEitherDirection) {
  Tensor x = graph.placeholder("x", {"n"}), zero = graph.full({}, 0);
  auto digits = [](const Tensors &carried, const Tensors &rows) {
    Tensor next = carried[0] * 10 + rows[0];
    return ScanResult{{next}, {next}};
  };
  ScanResult forward = scan({zero}, {x}, digits);
  ScanResult backward = scan({zero}, {x}, digits, /*reverse=*/true);
  expect({x}, {floats({1, 2, 3})},
         {{forward.carried[0], {123}},
          {forward.outputs[0], {1, 12, 123}},
          {backward.outputs[0], {321, 32, 3}}});
}

TEST(Graph, RefusesBadControlFlowAndStaysUsable) {
  Graph graph;
  Tensor x = graph.full({2}, 1), yes = sum(x) > 0, inner;
  auto same = [&] { return x; };
  auto go = [&](const Tensors &) { return yes; };
  Tensor y = cond(yes, [&] { return inner = x + 1; }, same);
  EXPECT_TRUE(throws([&] { inner + 1; }, "made inside 'cond'"));
  EXPECT_TRUE(throws([&] { graph.evaluate(inner); }, "made inside 'cond'"));
  EXPECT_TRUE(throws([&] { cond(x, same, same); }, "must have type bool"));
  EXPECT_TRUE(throws([&] { cond(x > 0, same, same); }, "one element"));
  EXPECT_TRUE(throws([&] { cond(yes, same, [&] { return x > 0; }); }, "bool"));
  EXPECT_TRUE(throws([&] { cond(yes, same, std::function<Tensor()>()); },
                     "function is empty"));
  EXPECT_TRUE(throws(
      [&] { cond(yes, same, [&] { return graph.placeholder("p", {}); }); },
      "cannot be made inside"));
  EXPECT_TRUE(throws(
      [&] {
        whileLoop({x}, go, [&](const Tensors &) { return Tensors{x, x}; });
      },
      "whileLoop: "));
  EXPECT_TRUE(
      throws([&] { std::ignore = graph.step([] { return Tensors(); }); },
             "no results"));
  EXPECT_THROW(cond(yes, same, []() -> Tensor { throw std::logic_error(""); }),
               std::logic_error);
  EXPECT_TRUE(holds(graph.evaluate(y + x), {3, 3}));
}

} // namespace
