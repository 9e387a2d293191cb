//===- Executor.cpp - Scheduling the threads of a kernel ------------------===//

#include "device/Executor.h"

#include "device/Warp.h"

#include <algorithm>
#include <cfenv>
#include <utility>

using namespace kiln::emulator;

/// The block that runs at `turn`. The mixed order goes down the odd ones and up
/// the even ones, so one launch has neighbours in both orders.
static int64_t getBlock(Order order, int64_t turn, int64_t blocks) {
  if (order != Order::Mixed)
    return order == Order::Forward ? turn : blocks - 1 - turn;
  int64_t odd = blocks / 2;
  return turn < odd ? 2 * (odd - turn) - 1 : 2 * (turn - odd);
}

namespace {
/// A GPU knows nothing of how the host's thread rounds or flushes.
class DefaultArithmetic {
public:
  DefaultArithmetic() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultArithmetic() { std::fesetenv(&saved); }

private:
  std::fenv_t saved;
};
} // namespace

void Executor::run(const Launch &next, uint64_t peers, KernelReport &report) {
  launch = &next;
  sites = next.kernel->sites;
  reachableGPUs = peers | uint64_t(1) << next.gpu;
  prepareMemory();
  stacks.giveAllBack();

  counter.reset();
  if (settings.countsAccesses) {
    // Kernels of different modules may share a name.
    if (int64_t(report.sites.size()) < next.kernel->siteCount)
      report.sites.resize(next.kernel->siteCount);
    for (int64_t i = 0; i < next.kernel->siteCount; ++i)
      report.sites[i].site = sites[i];
    counter.emplace(report.sites);
  }

  fibers.resize(next.threads);
  for (int64_t index = 0; index < next.threads; ++index) {
    Fiber &fiber = fibers[index];
    static_cast<Thread &>(fiber) = {access,       execute,     index, 0,
                                    next.threads, next.blocks, {}};
    fiber.executor = this;
    fiber.copies.clear();
  }

  ++launchCount;
  DefaultArithmetic arithmetic;
  try {
    for (int64_t turn = 0; turn < next.blocks; ++turn) {
      isReversed = settings.order == Order::Mixed
                       ? (launchCount + turn) % 2 != 0
                       : settings.order == Order::Reverse;
      runBlock(getBlock(settings.order, turn, next.blocks));
    }
  } catch (const Failure &failure) {
    throw Failure{failure.result, locate(failure.text)};
  }
}

std::string Executor::locate(const std::string &text) const {
  std::string instruction;
  if (current->site >= 0)
    instruction = concat(", at ", getName(sites[current->site].operation),
                         " (site ", current->site, ")");
  return concat("kernel ", launch->kernel->name, " on GPU ", launch->gpu,
                ", block ", current->block, ", thread ", current->index,
                instruction, ": ", text);
}

void Executor::runBlock(int64_t block) {
  poison(shared.data(), variables.back().offset + variables.back().bytes);
  races.startBlock();
  for (Fiber &fiber : fibers) {
    fiber.block = block;
    fiber.state = State::New;
    fiber.site = -1;
  }
  int64_t warps = (launch->threads + kWarpSize - 1) / kWarpSize;
  do {
    for (int64_t turn = 0; turn < warps; ++turn) {
      int64_t first = (isReversed ? warps - 1 - turn : turn) * kWarpSize;
      runWarp(std::span(fibers).subspan(
          first, std::min(kWarpSize, launch->threads - first)));
    }
  } while (releaseBlock());
}

void Executor::runWarp(std::span<Fiber> warp) {
  do {
    for (size_t turn = 0; turn < warp.size(); ++turn) {
      Fiber &fiber = warp[isReversed ? warp.size() - 1 - turn : turn];
      if (fiber.state == State::New || fiber.state == State::Ready)
        resume(fiber);
    }
    if (counter)
      counter->flush();
  } while (releaseLanes(warp));
}

[[gnu::always_inline]] inline void Executor::resume(Fiber &fiber) {
  current = &fiber;
  if (fiber.state == State::New) {
    fiber.stack = stacks.take();
    fiber.top = Stacks::prepare(fiber.stack, start, &fiber);
  }
  kilnSwitchStacks(&schedulerTop, fiber.top);
  if (fault)
    throw *std::exchange(fault, std::nullopt);
  races.finishStore();
  if (fiber.state == State::Exited) {
    finishCopies(fiber, INT64_MAX);
    stacks.giveBack(fiber.stack);
  }
}

void Executor::start(void *argument) {
  auto &fiber = *static_cast<Fiber *>(argument);
  const Launch &launch = *fiber.executor->launch;
  launch.kernel->run(&fiber, launch.arguments.data());
  fiber.state = State::Exited;
  fiber.executor->suspend(fiber);
}

void Executor::execute(Thread *thread, int64_t site) {
  auto &fiber = static_cast<Fiber &>(*thread);
  Executor &self = *fiber.executor;
  Operation operation = self.sites[site].operation;
  if (operation >= Operation::Barrier) {
    fiber.site = site;
    fiber.state = operation >= Operation::WarpBarrier ? State::WaitsForWarp
                                                      : State::WaitsForBlock;
    return self.suspend(fiber);
  }

  try {
    self.races.finishStore();
    fiber.site = site;
    if (operation == Operation::CopyAsync)
      self.startCopy(fiber);
    else if (operation == Operation::CommitGroup)
      ++fiber.committedGroups;
    else if (operation == Operation::WaitGroup)
      self.finishCopies(fiber, fiber.committedGroups - fiber.operands[0]);
    else if (operation == Operation::WaitAll)
      self.finishCopies(fiber, ++fiber.committedGroups);
    else if (operation == Operation::Fence)
      self.races.passFence();
    else
      fail(Result::LaunchFailed, "the kernel trapped");
    return;
  } catch (Failure &failure) {
    self.fault = std::move(failure);
  }
  self.suspend(fiber);
}

void Executor::failToMeet(Fiber &fiber, const Fiber &absent) {
  current = &fiber;
  fail(Result::IllegalInstruction,
       fiber.state == State::WaitsForBlock ? "a divergent barrier"
                                           : "a lane is missing",
       ": thread ", absent.index,
       absent.state == State::Exited ? " has exited"
       : absent.site == fiber.site
           ? " has another mask"
           : concat(" waits at ", getName(sites[absent.site].operation),
                    " (site ", absent.site, ")"));
}

/// Runs each instruction that all its lanes have reached. Returns whether any
/// lane was waiting for one.
bool Executor::releaseLanes(std::span<Fiber> warp) {
  auto getMask = [&](const Fiber &fiber) -> uint32_t {
    return sites[fiber.site].operation >= Operation::LoadMatrix
               ? UINT32_MAX
               : fiber.operands[0];
  };
  bool hasReleased = false;
  Fiber *stuck = nullptr, *absent = nullptr;
  for (Fiber &fiber : warp) {
    if (fiber.state != State::WaitsForWarp)
      continue;
    current = &fiber;
    uint32_t mask = getMask(fiber);
    if (!(mask >> fiber.index % kWarpSize & 1))
      fail(Result::IllegalInstruction, "its lane is not in its mask, ",
           Hex{mask});
    auto missing = std::ranges::find_if(warp, [&](const Fiber &other) {
      return (mask >> other.index % kWarpSize & 1) &&
             (other.state != State::WaitsForWarp || other.site != fiber.site ||
              getMask(other) != mask);
    });
    if (missing == warp.end()) {
      runTogether(warp, fiber.site, mask);
      hasReleased = true;
    } else if (!stuck) {
      stuck = &fiber;
      absent = &*missing;
    }
  }
  if (stuck && !hasReleased)
    failToMeet(*stuck, *absent);
  return hasReleased;
}

void Executor::runTogether(std::span<Fiber> warp, int64_t index,
                           uint32_t mask) {
  Lanes lanes{};
  for (size_t lane = 0; lane < warp.size(); ++lane) {
    if (!(mask >> lane & 1))
      continue;
    lanes[lane] = warp[lane].operands;
    warp[lane].state = State::Ready;
  }

  const Site &site = sites[index];
  if (site.operation >= Operation::LoadMatrix && warp.size() < kWarpSize)
    fail(Result::IllegalInstruction, "a lane is missing: the warp has only ",
         warp.size(), " threads");
  if (site.operation == Operation::WarpBarrier) {
    races.passWarpBarrier(warp.front().index / kWarpSize);
  } else if (site.operation <= Operation::ShuffleButterfly) {
    shuffle(site.operation, lanes);
  } else if (site.operation <= Operation::VoteBallot) {
    vote(site.operation, lanes);
  } else if (site.operation <= Operation::LoadMatrixTransposed) {
    std::array<const char *, kWarpSize> rows{};
    for (int64_t lane = 0; lane < 8 * site.size; ++lane)
      rows[lane] = readMatrixRow(*(current = &warp[lane]));
    loadMatrices(site, rows, lanes);
  } else {
    multiplyMatrices(site, lanes);
  }
}

/// Lets the threads past their barrier. Returns false if all have exited.
bool Executor::releaseBlock() {
  auto first = std::ranges::find(fibers, State::WaitsForBlock, &Fiber::state);
  if (first == fibers.end())
    return false;
  uint64_t votes = 0;
  for (const Fiber &fiber : fibers) {
    if (fiber.state != State::WaitsForBlock || fiber.site != first->site)
      failToMeet(*first, fiber);
    votes += fiber.operands[1];
  }
  Operation operation = sites[first->site].operation;
  if (operation == Operation::BarrierAnd)
    votes = votes == fibers.size();
  else if (operation == Operation::BarrierOr)
    votes = votes != 0;
  for (Fiber &fiber : fibers) {
    fiber.state = State::Ready;
    fiber.operands[0] = votes;
  }
  races.passBarrier();
  return true;
}
