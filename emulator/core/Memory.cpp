//===- Memory.cpp - Device memory and pinned host memory ------------------===//

#include "core/Memory.h"

#include "core/Failure.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <string_view>
#include <sys/mman.h>
#include <unistd.h>

using namespace kiln::emulator;

/// All that the driver promises.
static constexpr uint64_t kAlignment = 256;
static constexpr uint64_t kGap = 1 << 20;

static Address rangeBegin, rangeEnd;
static struct sigaction previousHandler;

void kiln::emulator::poison(char *data, size_t bytes) {
  std::fill_n(reinterpret_cast<uint32_t *>(data), (bytes + 3) / 4, kPoison);
}

bool Memory::isOnDevice(Address address) {
  return address >= rangeBegin && address < rangeEnd;
}

static void handleFault(int number, siginfo_t *info, void *context) {
  auto address = reinterpret_cast<Address>(info->si_addr);
  if (Memory::isOnDevice(address)) {
    char text[] = "kiln emulator: the host read or wrote device memory, at "
                  "0x000000000000; it must be copied to or from the host\n";
    char *digits = text + std::string_view(text).find(';');
    for (int i = 0; i < 12; ++i)
      *--digits = "0123456789abcdef"[(address >> 4 * i) & 15];
    [[maybe_unused]] ssize_t ignored = write(2, text, sizeof(text) - 1);
    signal(number, SIG_DFL);
  } else if (previousHandler.sa_flags & SA_SIGINFO) {
    previousHandler.sa_sigaction(number, info, context);
    return;
  } else {
    sigaction(number, &previousHandler, nullptr);
  }
  raise(number);
}

static void reserveRange() {
  for (uint64_t bytes = uint64_t(64) << 30; !rangeEnd; bytes /= 2) {
    if (bytes < 64 * kGap)
      fail(Result::OutOfMemory, "the host has no addresses left for a GPU");
    void *range = mmap(nullptr, bytes, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (range == MAP_FAILED)
      continue;
    rangeBegin = reinterpret_cast<Address>(range);
    rangeEnd = rangeBegin + bytes;
    struct sigaction action = {};
    action.sa_sigaction = handleFault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &action, &previousHandler);
  }
}

Address Memory::findRoom(uint64_t bytes) {
  reserveRange();
  for (Address start : {std::max(cursor, rangeBegin), rangeBegin}) {
    for (auto next = allocations.lower_bound(start);; ++next) {
      // An odd multiple, so that nothing can rely on more alignment.
      Address address = (start + kGap) / (2 * kAlignment) * (2 * kAlignment);
      address += kAlignment;
      bool isLast = next == allocations.end() || next->first >= rangeEnd;
      if (address + bytes + kGap <= (isLast ? rangeEnd : next->first)) {
        cursor = address + bytes;
        return address;
      }
      if (isLast)
        break;
      start = next->first + next->second.bytes;
    }
  }
  fail(Result::OutOfMemory, "no addresses are left for ", bytes, " bytes");
}

const Allocation &Memory::allocate(int gpu, uint64_t bytes, bool isPinned) {
  Allocation allocation{isPinned ? 0 : findRoom(bytes), bytes, gpu, isPinned};
  if (bytes < UINT64_MAX / 2)
    allocation.data.reset(static_cast<char *>(std::aligned_alloc(
        kAlignment, (bytes + kAlignment - 1) / kAlignment * kAlignment)));
  if (!allocation.data)
    fail(Result::OutOfMemory, "the host cannot spare ", bytes, " bytes");
  poison(allocation.data.get(), bytes);
  if (isPinned)
    allocation.address = reinterpret_cast<Address>(allocation.data.get());
  Address address = allocation.address;
  return allocations[address] = std::move(allocation);
}

void Memory::release(Address address) { allocations.erase(address); }

int64_t Memory::releaseAll(int gpu) {
  return std::erase_if(
      allocations, [&](const auto &entry) { return entry.second.gpu == gpu; });
}

const Allocation *Memory::find(Address address) const {
  auto next = allocations.upper_bound(address);
  if (next == allocations.begin())
    return nullptr;
  const Allocation &allocation = std::prev(next)->second;
  return allocation.contains(address, 1) ? &allocation : nullptr;
}

const Allocation &Memory::get(Address address, uint64_t bytes,
                              Result result) const {
  const Allocation *allocation = find(address);
  if (allocation && allocation->contains(address, bytes))
    return *allocation;

  std::string what = concat(bytes, " bytes at ", Hex{address}, " are ");
  for (const auto &[begin, near] : allocations)
    if (&near == allocation ||
        (isOnDevice(address) && address + kGap / 2 >= begin &&
         address < begin + near.bytes + kGap / 2))
      fail(result, what, "out of bounds: at offset ", int64_t(address - begin),
           " in an allocation of ", near.bytes, " bytes");
  fail(result, what,
       isOnDevice(address) ? "out of bounds, or in device memory that was freed"
                           : "neither device memory nor pinned");
}

uint64_t Memory::getBytesOn(int gpu) const {
  uint64_t sum = 0;
  for (const auto &[address, allocation] : allocations)
    if (allocation.gpu == gpu && !allocation.isPinned)
      sum += allocation.bytes;
  return sum;
}
