//===- Races.h - Finding accesses that nothing orders ---------------------===//

#ifndef KILN_EMULATOR_DEVICE_RACES_H
#define KILN_EMULATOR_DEVICE_RACES_H

#include "core/Settings.h"
#include "kiln/Emulator/Driver.h"
#include "kiln/Emulator/Image.h"

#include <array>
#include <memory>
#include <unordered_map>
#include <vector>

namespace kiln::emulator {

/// Stamps each piece of memory with who touched it and when. Time advances at
/// barriers, so an access races with a stamp of another thread that is as late
/// as the last barrier. Threads may store the same value to one place.
///
/// Shared memory has stamps for reads too, so its races are found in any order.
/// Global memory has them only for writes: a read is found if it runs second.
class RaceDetector {
public:
  void startLaunch(const Kernel &kernel, int64_t sharedBytes);
  void startBlock();
  void passBarrier() { barrier = now += kTick; }
  void passWarpBarrier(int64_t warp) { warpBarriers[warp] = now += kTick; }

  /// `ldmatrix` reads on behalf of other lanes of the warp.
  void readShared(int64_t thread, uint64_t offset, uint64_t bytes,
                  bool isForWarp = false) {
    Stamp stamp = now | thread | (isForWarp ? kManyLanes : 0);
    for (uint64_t i = offset >> sharedShift,
                  last = (offset + bytes - 1) >> sharedShift;
         i <= last; ++i) {
      auto &[write, read] = shared[i];
      if (write >= barrier && !isOrdered(write, stamp)) [[unlikely]]
        failShared("reads", i, write, "wrote");
      // Warps run one after another, so the first to read speaks for the rest.
      if (read < barrier)
        read = stamp;
      else if (isSameWarp(read, stamp))
        read = isOrdered(read, stamp) ? stamp : stamp | kManyLanes;
    }
  }
  /// `data` is what is about to be overwritten.
  void writeShared(int64_t thread, uint64_t offset, uint64_t bytes,
                   const char *data);
  void startAsyncCopy(int64_t thread, uint64_t offset, uint64_t bytes);
  void finishAsyncCopy(int64_t thread, uint64_t offset, uint64_t bytes);

  void readGlobal(int64_t thread, Address address, uint64_t bytes) {
    if (address < writtenEnd && address + bytes > writtenBegin)
      checkGlobalRead(thread, address, bytes);
  }
  void writeGlobal(int64_t thread, Address address, uint64_t bytes,
                   const char *data);
  /// Blocks that use fences may signal each other, which is not followed.
  void passFence() { hasFence = true; }

  /// To be called once a store has been made, before any other access.
  void finishStore() {
    if (!overwritten.empty()) [[unlikely]]
      compareOverwritten();
  }

private:
  /// A time, plus the index of a thread.
  using Stamp = uint64_t;
  static constexpr Stamp kManyLanes = kMaxThreads, kTick = 2 * kManyLanes;
  static constexpr Stamp kInFlight = Stamp(1) << 63;
  static constexpr int kPageBits = 12;

  static bool isSameWarp(Stamp a, Stamp b) {
    return (a ^ b) % kMaxThreads < kWarpSize;
  }
  bool isOrdered(Stamp earlier, Stamp later) const {
    if (earlier < barrier)
      return true;
    if (earlier >= kInFlight || !isSameWarp(earlier, later))
      return false;
    return (earlier % kTick == later % kTick && !(later & kManyLanes)) ||
           earlier < warpBarriers[later % kMaxThreads / kWarpSize];
  }
  bool isOrderedInGrid(Stamp earlier, Stamp later) const {
    return earlier < launchStart || hasFence ||
           (earlier >= blockStart && isOrdered(earlier, later));
  }

  std::string describe(Stamp stamp, const char *verb) const;
  [[noreturn]] void failShared(const char *verb, uint64_t piece, Stamp other,
                               const char *otherVerb) const;
  void checkGlobalRead(int64_t thread, Address address, uint64_t bytes);
  Stamp *findGlobal(Address address, bool creates);
  void compareOverwritten();

  Stamp now = 0, launchStart = 0, blockStart = 0, barrier = 0;
  std::array<Stamp, kMaxThreads / kWarpSize> warpBarriers{};
  bool hasFence = false;

  /// A piece of memory is as small as the kernel's narrowest store to it.
  int sharedShift = 0, globalShift = 0;
  struct SharedStamps {
    Stamp write = 0, read = 0;
  };
  std::vector<SharedStamps> shared;

  /// The stamps of each page that this launch wrote. Old stamps do no harm, so
  /// the next launch uses `pool` again as it is.
  std::unordered_map<Address, Stamp *> pages;
  std::vector<std::vector<Stamp>> pool;
  struct RecentPage {
    Address page = 0;
    Stamp *stamps = nullptr;
  };
  std::array<RecentPage, 61> recentPages;
  Address writtenBegin = 0, writtenEnd = 0;

  /// Bytes that a store is about to replace, in a race if it changes them.
  struct Overwritten {
    const char *data;
    char value;
    Stamp writer;
    Address address;
    bool isShared;
  };
  std::vector<Overwritten> overwritten;
};

} // namespace kiln::emulator

#endif // KILN_EMULATOR_DEVICE_RACES_H
