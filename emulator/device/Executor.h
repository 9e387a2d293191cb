//===- Executor.h - Running a kernel --------------------------------------===//

#ifndef KILN_EMULATOR_DEVICE_EXECUTOR_H
#define KILN_EMULATOR_DEVICE_EXECUTOR_H

#include "core/Failure.h"
#include "core/Memory.h"
#include "device/Counters.h"
#include "device/Fiber.h"
#include "device/Races.h"

#include <optional>
#include <span>

namespace kiln::emulator {

struct Launch {
  const Kernel *kernel = nullptr;
  int gpu = 0;
  int64_t blocks = 0, threads = 0, dynamicSharedBytes = 0;
  std::vector<uint64_t> arguments;
};

/// Runs one block at a time. Each thread has a stack of its own, and runs until
/// it must wait for others; each warp runs until it reaches a barrier.
class Executor {
public:
  Executor(const Settings &settings, const Memory &memory)
      : settings(settings), memory(memory) {}

  /// `peers` has a bit for each other GPU whose memory the kernel may use.
  void run(const Launch &launch, uint64_t peers, KernelReport &report);

private:
  enum class State { New, Ready, WaitsForWarp, WaitsForBlock, Exited };

  struct AsyncCopy {
    uint32_t offset, bytes, sourceBytes;
    const char *source;
    int64_t group;
  };

  struct Fiber : Thread {
    Executor *executor = nullptr;
    State state = State::New;
    /// The instruction that it ran last, or -1.
    int64_t site = -1;
    char *stack = nullptr;
    void *top = nullptr;
    /// Those not yet waited for, oldest first.
    std::vector<AsyncCopy> copies;
    int64_t committedGroups = 0;
  };

  // Executor.cpp: scheduling.
  void runBlock(int64_t block);
  void runWarp(std::span<Fiber> warp);
  void resume(Fiber &fiber);
  bool releaseLanes(std::span<Fiber> warp);
  void runTogether(std::span<Fiber> warp, int64_t site, uint32_t mask);
  bool releaseBlock();
  [[noreturn]] void failToMeet(Fiber &fiber, const Fiber &absent);
  std::string locate(const std::string &text) const;

  // What kernels call. A failure cannot be thrown through them, so it is left
  // in `fault`, and the thread is never resumed.
  static void start(void *fiber);
  static void *access(Thread *thread, int64_t site, uint64_t address);
  static void execute(Thread *thread, int64_t site);
  void suspend(Fiber &fiber) { kilnSwitchStacks(&fiber.top, schedulerTop); }

  // Accesses.cpp: memory.
  void prepareMemory();
  char *translate(Fiber &fiber, Address address);
  uint32_t checkShared(Address address, int64_t bytes, int64_t alignment) const;
  char *checkGlobal(int64_t site, Address address, int64_t bytes,
                    int64_t alignment);
  void startCopy(Fiber &fiber);
  void finishCopies(Fiber &fiber, int64_t groups);
  const char *readMatrixRow(Fiber &fiber);
  void count(const Fiber &fiber, Space space, Address address, int64_t bytes) {
    if (counter) [[unlikely]]
      counter->record(fiber.site, space, fiber.index % kWarpSize, address,
                      bytes);
  }
  char *getShared(uint32_t offset) { return shared.data() + offset; }

  const Settings &settings;
  const Memory &memory;
  Stacks stacks;
  RaceDetector races;
  int64_t launchCount = 0;
  alignas(1024) std::array<char, 256 << 10> shared;

  // Of the launch that is running.
  const Launch *launch = nullptr;
  const Site *sites = nullptr;
  uint64_t reachableGPUs = 0;
  std::vector<Fiber> fibers;
  std::vector<SharedVariable> variables;
  /// For each site, what it touched last.
  std::vector<const Allocation *> recentAllocations;
  std::optional<AccessCounter> counter;
  bool isReversed = false;
  Fiber *current = nullptr;
  void *schedulerTop = nullptr;
  std::optional<Failure> fault;
};

} // namespace kiln::emulator

#endif // KILN_EMULATOR_DEVICE_EXECUTOR_H
