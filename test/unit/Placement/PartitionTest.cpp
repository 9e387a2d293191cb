//===- PartitionTest.cpp - The cheapest way to cut a graph ----------------===//

#include "Kiln/Placement/Partition.h"

#include "gtest/gtest.h"

#include <random>

using namespace kiln;

static constexpr size_t kTaskCount = 7;

static PartitionProblem makeProblem(unsigned seed, size_t deviceCount) {
  std::mt19937 random(seed);
  PartitionProblem problem{deviceCount, {}, {}};
  for (size_t task = 0; task < kTaskCount; ++task) {
    SmallVector<double, 2> &costs = problem.taskCosts.emplace_back();
    bool isPinned = random() % 3 == 0;
    size_t pin = random() % deviceCount;
    for (size_t device = 0; device < deviceCount; ++device)
      costs.push_back(isPinned && device != pin ? PartitionProblem::kForbidden
                                                : double(random() % 80) / 10);
    SmallVector<size_t, 2> readers(random() % 4);
    for (size_t &reader : readers)
      reader = random() % kTaskCount;
    problem.nets.push_back({task, readers, double(random() % 60) / 10,
                            double(random() % 40) / 10});
  }
  return problem;
}

static double findLeastCost(const PartitionProblem &problem) {
  double least = PartitionProblem::kForbidden;
  std::vector<size_t> devices(kTaskCount);
  for (size_t task = 0; task < kTaskCount;) {
    least = std::min(least, problem.getCost(devices));
    for (task = 0; task < kTaskCount && ++devices[task] == problem.deviceCount;
         ++task)
      devices[task] = 0;
  }
  return least;
}

TEST(Partition, ATensorCrossesToEachDeviceOnce) {
  PartitionProblem problem{3, {4, {0, 0, 0}}, {{0, {1, 2, 3}, 5, 100}}};
  EXPECT_EQ(problem.getCost({1, 1, 1, 1}), 0);
  EXPECT_EQ(problem.getCost({1, 2, 2, 2}), 5);
  EXPECT_EQ(problem.getCost({0, 1, 2, 2}), 10);
  EXPECT_EQ(problem.getCost({1, 0, 0, 2}), 110);
}

TEST(Partition, IsExactForTwoDevices) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    PartitionProblem problem = makeProblem(seed, 2);
    EXPECT_NEAR(problem.getCost(partition(problem)), findLeastCost(problem),
                1e-6)
        << "seed " << seed;
  }
}

TEST(Partition, NoMoveToOneDeviceImprovesIt) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    PartitionProblem problem = makeProblem(seed, 3);
    std::vector<size_t> devices = partition(problem);
    double cost = problem.getCost(devices);
    ASSERT_LT(cost, PartitionProblem::kForbidden);
    for (size_t target = 0; target < 3; ++target)
      for (unsigned moves = 0; moves < 1U << kTaskCount; ++moves) {
        std::vector<size_t> moved = devices;
        for (size_t task = 0; task < kTaskCount; ++task)
          if (moves >> task & 1)
            moved[task] = target;
        ASSERT_GE(problem.getCost(moved), cost - 1e-6) << "seed " << seed;
      }
  }
}

TEST(Partition, CutsADeepChainWhereItIsThinnest) {
  constexpr size_t kLength = 100000, kThinnest = 40;
  PartitionProblem problem{2, {kLength, {1, 0.1}}, {}};
  problem.taskCosts.front()[1] = PartitionProblem::kForbidden;
  for (size_t task = 0; task + 1 < kLength; ++task)
    problem.nets.push_back(
        {task, {task + 1}, task == kThinnest ? 5.0 : 90.0, 0});
  std::vector<size_t> expected(kLength, 1);
  std::fill_n(expected.begin(), kThinnest + 1, 0);
  EXPECT_EQ(partition(problem), expected);
}
