//===- GroupTest.cpp - What an instance asks of its group -----------------===//

#include "Models.h"
#include "core/group_abi.h"

#include <gmock/gmock.h>

#include <atomic>
#include <vector>

using namespace kiln::test;

namespace {
/// Has an exchange under way for its first `busyTurns` calls of `progress`.
struct FakeGroup : kiln_group {
  explicit FakeGroup(int busyTurns) : kiln_group{}, busyTurns(busyTurns) {
    progress = [](kiln_group *group) -> int {
      return ++get(group).turns <= get(group).busyTurns;
    };
    finish = [](kiln_group *group, int status) -> int {
      get(group).statuses.push_back(status);
      return KILN_IO_ERROR;
    };
    release = [](kiln_group *group) { get(group).isReleased = true; };
  }

  static FakeGroup &get(kiln_group *group) {
    return *static_cast<FakeGroup *>(group);
  }
  void attachTo(const Instance &instance) {
    auto *context = reinterpret_cast<kiln_abi_context *>(instance.get());
    context->services->group_host->set_group(context, this);
  }

  int busyTurns, turns = 0;
  std::vector<int> statuses;
  bool isReleased = false;
};
} // namespace

/// Runs a long loop, and returns how often it made the exchange go on.
static int countTurns(int threads, int busyTurns) {
  FakeGroup group(busyTurns);
  Instance instance = create(threads);
  group.attachTo(instance);
  std::vector<std::atomic<int>> visits(1009);
  loop(instance, std::ssize(visits), 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      ++visits[i];
  });
  for (const std::atomic<int> &count : visits)
    EXPECT_EQ(count, 1);
  return group.turns;
}

TEST(Group, AnExchangeGoesOnWithinALongKernel) {
  for (int threads : {1, 3}) {
    EXPECT_EQ(countTurns(threads, 1000), 16);
    EXPECT_EQ(countTurns(threads, 2), 3);
    EXPECT_EQ(countTurns(threads, 0), 1);
  }
}

TEST(Group, HearsOfACallThatFailsBeforeItRuns) {
  kiln_abi_entry step = *kModel.entries[RunScript];
  step.fingerprint = 1;
  const kiln_abi_entry *entries[] = {kModel.entries[RunScript], &step};
  kiln_model model = kModel;
  model.entries = entries;
  model.entry_count = std::ssize(entries);

  FakeGroup group(0);
  Instance instance = create(model);
  group.attachTo(instance);
  EXPECT_EQ(kiln_call(instance.get(), 0, nullptr, nullptr, nullptr),
            KILN_INVALID_ARGUMENT);
  EXPECT_EQ(kiln_call(instance.get(), 1, nullptr, nullptr, nullptr),
            KILN_IO_ERROR);
  EXPECT_THAT(group.statuses, testing::ElementsAre(KILN_INVALID_ARGUMENT));
  instance.reset();
  EXPECT_TRUE(group.isReleased);
}

TEST(Group, AloneAnInstanceIsTheFirstRank) {
  int64_t own[] = {3, 4}, lower[] = {5, 6};
  kiln_abi_exchanged tensors[] = {
      {own, 2, KILN_INT64, KILN_ABI_SUM},
      {lower, 2, KILN_INT64, KILN_ABI_SUM_OF_LOWER}};
  auto script = [&](kiln_abi_context *context) {
    const kiln_abi_services &services = *context->services;
    return services.start_exchange(context, 0, tensors, 2) |
           services.agree(context) | services.wait_exchange(context, 0);
  };
  EXPECT_EQ(call(create(), script), KILN_OK);
  EXPECT_THAT(own, testing::ElementsAre(3, 4));
  EXPECT_THAT(lower, testing::ElementsAre(0, 0));
}
