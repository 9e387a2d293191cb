//===- LimitsTest.cpp - Tests of graphs that are deep or too large --------===//

#include "Checks.h"

#include <pthread.h>

using namespace kiln::graph;

namespace {

TEST(Limits, AreNamedAndLeaveTheGraphUsable) {
  Graph graph;
  Tensor x = graph.full({}, 1), yes = x > 0;
  auto same = [&] { return x; };
  std::function<Tensor()> branches = [&] { return cond(yes, branches, same); };
  std::function<Tensor()> steps = [&] { return graph.step(steps); };
  EXPECT_TRUE(
      throws([&] { branches(); },
             "cond: the graph has more than kiln's limit of 100 nested"));
  EXPECT_TRUE(throws([&] { steps(); }, "nested function calls"));
  EXPECT_TRUE(throws([&] { graph.full(Shape(65, 1), 1); }, "axes"));
  EXPECT_TRUE(throws([&] { graph.full({1 << 30, 1 << 30}, 1); }, "limit"));
  EXPECT_EQ(graph.evaluate(x + x).item(), 2);
}

TEST(Limits, AnErrorNamesNoFlagButKeepsEveryName) {
  Graph graph;
  Tensor a = graph.placeholder("a", {"n"}), b = graph.placeholder("b", {"m"});
  auto add = [&] {
    graph.evaluate(a + b, {{a, floats({1})}, {b, floats({1, 2})}});
  };
  EXPECT_TRUE(throws(add, "does not broadcast when it is 1"));
  EXPECT_FALSE(throws(add, "--dim"));
  Scope scope(graph, "built with --link");
  EXPECT_TRUE(throws([&] { transpose(a, {3}); }, "with --link/transpose: "));
}

TEST(Limits, ADeepGraphNeedsNoDeepStack) {
  auto work = [](void *) -> void * {
    constexpr int kDepth = 5000;
    Graph graph;
    Tensor x = graph.placeholder("x", {}), y = x;
    Tensor unfed = graph.placeholder("unfed", {});
    for (int i = 0; i < kDepth; ++i) {
      y = y + x;
      unfed = unfed + x;
      check(unfed < 0, "this cannot run");
    }
    EXPECT_EQ(graph.evaluate(y, {{x, 1.F}}).item(), kDepth + 1);
    return nullptr;
  };
  pthread_attr_t small;
  pthread_t thread;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 128 << 10);
  ASSERT_EQ(pthread_create(&thread, &small, work, nullptr), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&small);
}

} // namespace
