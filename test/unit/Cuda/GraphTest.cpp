//===- GraphTest.cpp - Tests of replaying CUDA graphs ---------------------===//

#include "Fixture.h"

#include <cstdlib>

using namespace kiln::test;

static Words applyChain(Words words, const Words &offsets) {
  for (Word offset : offsets)
    words = stepped(words, offset);
  return words;
}

TEST_F(Cuda, ReplaysARepeatedCallWithNewDataAndAddresses) {
  instance = create();
  std::vector<Words> inputs;
  for (Word i = 0; i < 5; ++i) {
    const Words &x = inputs.emplace_back(count(kWidth, 100 * i));
    EXPECT_EQ(run(instance, makeChain({1, 2, 3}), x), applyChain(x, {1, 2, 3}));
    EXPECT_EQ(getReported({"graph_launches"}), i);
  }
  EXPECT_EQ(getReported({"cuLaunchKernel"}), 3);
  EXPECT_EQ(getReported({"cuGraphInstantiate_v2"}), 1);
}

TEST_F(Cuda, ARepeatedCallMakesNothing) {
  instance = create();
  auto countMade = [] {
    return getReported({"cuMemAlloc_v2"}) + getReported({"cuMemHostAlloc"}) +
           getReported({"cuEventCreate"}) + getReported({"cuGraphCreate"});
  };
  for (int i = 0; i < 2; ++i)
    run(instance, makeChain({1, 2}));
  int64_t made = countMade();
  run(instance, makeChain({1, 2}));
  EXPECT_EQ(countMade(), made);
}

TEST_F(Cuda, TellsListsApartByTheirArguments) {
  instance = create();
  for (int round = 0; round < 3; ++round)
    for (const Words &offsets : {Words{1, 2}, {2, 1}, {1, 2, 0}})
      EXPECT_EQ(run(instance, makeChain(offsets)),
                applyChain(count(kWidth), offsets));
  EXPECT_EQ(getReported({"graph_launches"}), 6);
}

TEST_F(Cuda, ReplaysEachTripOfALoopThatTheHostDecides) {
  instance = create();
  Words expected = count(kWidth);
  Script script = [&](Program &p) {
    Word *data = p.reserve(0, 0, 2 * kWidth);
    p.move(0, data, kCaller, p.x);
    for (int trip = 0; trip < 10; ++trip) {
      p.step(0, data + kWidth, data, 7);
      p.copy(0, data, data + kWidth, kWidth);
      p.move(kHost, p.hostY, 0, data);
      expected = stepped(expected, 7);
      EXPECT_EQ(Words(p.hostY, p.hostY + kWidth), expected);
    }
  };
  run(instance, script);
  EXPECT_EQ(getReported({"graph_launches"}), 9);
}

TEST_F(Cuda, CutsALongListIntoGraphs) {
  instance = create();
  Words offsets = count(2500);
  for (int i = 0; i < 2; ++i)
    EXPECT_EQ(run(instance, makeChain(offsets)),
              applyChain(count(kWidth), offsets));
  EXPECT_EQ(getReported({"graph_launches"}), 3);
}

TEST_F(Cuda, BoundsItsGraphsAndReplacesOnlyIdleOnes) {
  instance = create();
  for (Word offset = 0; offset < 300; ++offset)
    for (int i = 0; i < 2; ++i)
      run(instance, makeChain({offset, 0}));
  EXPECT_EQ(getReported({"cuGraphInstantiate_v2"}), 256);

  for (int i = 0; i < 500; ++i)
    ASSERT_EQ(run(instance, makeChain({0, 1})),
              applyChain(count(kWidth), {0, 1}));
  EXPECT_EQ(getReported({"cuGraphInstantiate_v2"}), 257);
  EXPECT_EQ(getReported({"cuGraphExecDestroy"}), 1);
}

TEST_F(Cuda, DropsGraphsWithTheMemoryThatTheyName) {
  instance = create();
  for (int i = 0; i < 2; ++i)
    run(instance, makeChain({1, 2}));
  run(instance, [](Program &p) { p.reserve(0, 0, kLarge); });
  EXPECT_EQ(getReported({"cuGraphExecDestroy"}), 1);
  EXPECT_EQ(run(instance, makeChain({1, 2})),
            applyChain(count(kWidth), {1, 2}));
}

TEST_F(Cuda, LaunchesKernelsIfAGraphCannotBeMade) {
  configure("FAIL", "cuGraphInstantiate_v2:1");
  instance = create();
  for (int i = 0; i < 3; ++i)
    EXPECT_EQ(run(instance, makeChain({1, 2})),
              applyChain(count(kWidth), {1, 2}));
  EXPECT_EQ(getReported({"cuLaunchKernel"}), 6);
}

TEST_F(Cuda, GraphsCanBeTurnedOff) {
  setenv("KILN_CUDA_GRAPHS", "0", 1);
  instance = create();
  unsetenv("KILN_CUDA_GRAPHS");
  for (int i = 0; i < 3; ++i)
    run(instance, makeChain({1, 2}));
  EXPECT_EQ(getReported({"cuLaunchKernel"}), 6);
}

TEST_F(Cuda, StartsKernelsBeforeTheHostsOwnWork) {
  instance = create();
  run(instance, [](Program &p) {
    p.step(0, p.reserve(0, 0, kWidth), p.getConstant(0), 0);
    kiln_abi_task nothing = [](const void *, int64_t, int64_t) {};
    p.context->services->parallel_for(p.context, nothing, nullptr, 1, 8);
    EXPECT_EQ(getReported({"cuLaunchKernel"}), 0);
    p.context->services->parallel_for(p.context, nothing, nullptr, 9, 8);
    EXPECT_EQ(getReported({"cuLaunchKernel"}), 1);
  });
}
