//===- PoolTest.cpp - Tests of the thread pool ----------------------------===//

#include "Models.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <csignal>
#include <latch>
#include <set>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

using namespace kiln::test;

/// ThreadSanitizer would otherwise end a forked child that starts a thread.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const char *__tsan_default_options() { return "die_after_fork=0"; }

static void expectEachItemOnce(const Instance &instance, int64_t count,
                               int64_t grain) {
  std::vector<int> visits(count);
  loop(instance, count, grain, [&](int64_t begin, int64_t end) {
    EXPECT_GE(end - begin, std::min(std::max<int64_t>(grain, 1), count));
    for (int64_t i = begin; i < end; ++i)
      ++visits[i];
  });
  EXPECT_EQ(std::ranges::count(visits, 1), count);
}

/// Runs `action(item)` once on each of the instance's threads: no item ends
/// until all have begun.
static void onEachThread(const Instance &instance,
                         const std::function<void(int64_t)> &action) {
  int threads = kiln_thread_count(instance.get());
  std::latch begun(threads);
  loop(instance, threads, 1, [&](int64_t item, int64_t) {
    action(item);
    begun.arrive_and_wait();
  });
}

static std::set<pid_t> listThreads(const Instance &instance) {
  std::vector<pid_t> ids(kiln_thread_count(instance.get()));
  onEachThread(instance, [&](int64_t item) { ids[item] = gettid(); });
  return {ids.begin(), ids.end()};
}

TEST(Pool, DoesEachItemOnce) {
  for (int threads : {1, 2, 5}) {
    Instance instance = create(threads);
    for (int64_t count : {0, 1, 2, 3, 7, 64, 1000, 100003})
      for (int64_t grain : {0, 1, 3, 500})
        expectEachItemOnce(instance, count, grain);
  }
}

TEST(Pool, DividesHugeCounts) {
  for (int64_t grain : {int64_t(1), INT64_MAX}) {
    std::atomic<int64_t> total = 0;
    loop(create(3), INT64_MAX, grain,
         [&](int64_t begin, int64_t end) { total += end - begin; });
    EXPECT_EQ(total, INT64_MAX);
  }
}

TEST(Pool, RunsSmallLoopsInline) {
  int chunks = 0;
  pid_t caller = gettid();
  loop(create(4), 19, 10, [&](int64_t, int64_t) {
    EXPECT_EQ(gettid(), caller);
    ++chunks;
  });
  EXPECT_EQ(chunks, 1);
}

TEST(Pool, InstancesShareWorkers) {
  Instance first = create(5), second = create(5);
  std::set<pid_t> threads = listThreads(first);
  EXPECT_EQ(threads.size(), 5u);
  EXPECT_EQ(listThreads(second), threads);
}

TEST(Pool, SleepersWakeUp) {
  using namespace std::chrono_literals;
  Instance instance = create(3);
  pid_t caller = gettid();
  for (int i = 0; i < 3; ++i) {
    // The caller sleeps on slow workers, then the workers on a slow caller.
    std::latch begun(3);
    loop(instance, 3, 1, [&](int64_t, int64_t) {
      begun.arrive_and_wait();
      if (gettid() != caller)
        std::this_thread::sleep_for(5ms);
    });
    std::this_thread::sleep_for(5ms);
  }
  EXPECT_EQ(listThreads(instance).size(), 3u);
}

TEST(Pool, CallCompletesWhileAnotherHoldsEveryWorker) {
  int threads = std::max(2, kiln_thread_count(create().get()));
  Instance holder = create(threads), other = create(threads);
  std::latch held(threads), released(1);
  std::jthread holding([&] {
    onEachThread(holder, [&](int64_t) {
      held.count_down();
      released.wait();
    });
  });
  held.wait();
  expectEachItemOnce(other, 1000, 1);
  released.count_down();
}

TEST(Pool, InstancesComeAndGoOnManyThreads) {
  std::vector<std::jthread> callers;
  for (int threads : {2, 3, 4, 5})
    callers.emplace_back([threads] {
      for (int round = 0; round < 20; ++round) {
        Instance instance = create(threads);
        for (int i = 0; i < 100; ++i)
          expectEachItemOnce(instance, 1 + i * 7, 1 + i % 3);
      }
    });
}

TEST(Pool, WorkersTakeTheCallersFloatMode) {
  Instance instance = create(3);
  for (int mode : {FE_TONEAREST, FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    onEachThread(instance, [&](int64_t) {
      volatile float one = 1, tiny = 1e-20f;
      EXPECT_EQ(one + tiny > 1, mode == FE_UPWARD);
    });
  }
}

TEST(Pool, OnlyWorkersBlockSignals) {
  pid_t caller = gettid();
  onEachThread(create(3), [&](int64_t) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    EXPECT_EQ(sigismember(&blocked, SIGUSR1), gettid() != caller);
    EXPECT_FALSE(sigismember(&blocked, SIGSEGV));
  });
}

TEST(Pool, LastInstanceJoinsTheWorkers) {
  static std::atomic<int> ended;
  struct Watch {
    ~Watch() { ++ended; }
  };
  ended = 0;
  pid_t caller = gettid();
  Instance first = create(4), second = create(2);
  onEachThread(first, [&](int64_t) {
    if (gettid() != caller) {
      thread_local Watch watch;
    }
  });
  expectEachItemOnce(second, 100, 1);
  first.reset();
  EXPECT_EQ(ended, 0);
  second.reset();
  EXPECT_EQ(ended, 3);
}

TEST(Pool, ForkedChildGetsWorkersOfItsOwn) {
  Instance used = create(3), unused = create(3);
  listThreads(used);
  listThreads(unused);
  pid_t child = fork();
  if (child == 0) {
    alarm(60); // Turns a hang into a failure.
    bool isParallel = listThreads(used).size() == 3;
    unused.reset();
    used.reset();
    _exit(isParallel ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(listThreads(used).size(), 3u);
}
