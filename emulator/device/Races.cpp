//===- Races.cpp - Finding accesses that nothing orders -------------------===//

#include "device/Races.h"

#include "core/Failure.h"

#include <algorithm>
#include <bit>

using namespace kiln::emulator;

/// The log of the largest piece that every write to `space` covers whole.
static int getPieceShift(const Kernel &kernel, Space space) {
  uint64_t sizes = 16;
  for (int64_t i = 0; i < kernel.siteCount; ++i) {
    const Site &site = kernel.sites[i];
    if ((site.operation == Operation::Store ||
         site.operation == Operation::CopyAsync) &&
        (site.space == space || site.space == Space::Generic))
      sizes |= site.size | site.alignment;
  }
  return std::countr_zero(sizes);
}

void RaceDetector::startLaunch(const Kernel &kernel, int64_t sharedBytes) {
  launchStart = now += kTick;
  hasFence = false;
  sharedShift = getPieceShift(kernel, Space::Shared);
  globalShift = getPieceShift(kernel, Space::Global);
  shared.assign((sharedBytes >> sharedShift) + 1, {});
  pages.clear();
  recentPages.fill({});
  writtenBegin = UINT64_MAX;
  writtenEnd = 0;
  overwritten.clear();
}

void RaceDetector::startBlock() {
  passBarrier();
  blockStart = now;
}

std::string RaceDetector::describe(Stamp stamp, const char *verb) const {
  if (stamp >= kInFlight)
    return concat("a cp.async of thread ", stamp % kMaxThreads,
                  " writes, and has not been waited for");
  if (stamp < blockStart)
    return concat("another block ", verb, " in the same launch");
  return concat(stamp & kManyLanes ? "the warp of thread " : "thread ",
                stamp % kMaxThreads, " ", verb, " with no barrier between");
}

void RaceDetector::failShared(const char *verb, uint64_t piece, Stamp other,
                              const char *otherVerb) const {
  fail(Result::LaunchFailed, "a race: it ", verb, " shared memory at offset ",
       piece << sharedShift, ", which ", describe(other, otherVerb));
}

void RaceDetector::writeShared(int64_t thread, uint64_t offset, uint64_t bytes,
                               const char *data) {
  Stamp stamp = now | thread;
  for (uint64_t i = 0; i < bytes; i += 1 << sharedShift) {
    uint64_t piece = (offset + i) >> sharedShift;
    auto &[write, read] = shared[piece];
    if (!isOrdered(read, stamp))
      failShared("writes", piece, read, "read");
    if (!isOrdered(write, stamp)) {
      if (!data || write >= kInFlight)
        failShared("writes", piece, write, "wrote");
      for (uint64_t j = i; j < i + (1 << sharedShift); ++j)
        overwritten.push_back({data + j, data[j], write, offset + j, true});
      // The first writer stays, so that what follows still races with it.
      write |= kManyLanes;
      continue;
    }
    write = stamp;
  }
}

void RaceDetector::startAsyncCopy(int64_t thread, uint64_t offset,
                                  uint64_t bytes) {
  writeShared(thread, offset, bytes, nullptr);
  for (uint64_t i = 0; i < bytes; i += 1 << sharedShift)
    shared[(offset + i) >> sharedShift].write = kInFlight | thread;
}

void RaceDetector::finishAsyncCopy(int64_t thread, uint64_t offset,
                                   uint64_t bytes) {
  for (uint64_t i = 0; i < bytes; i += 1 << sharedShift)
    shared[(offset + i) >> sharedShift].write = now | thread;
}

RaceDetector::Stamp *RaceDetector::findGlobal(Address address, bool creates) {
  Address page = address >> kPageBits;
  RecentPage &recent = recentPages[page % recentPages.size()];
  if (recent.page != page) {
    auto found = pages.find(page);
    recent = {page, found == pages.end() ? nullptr : found->second};
  }
  if (!recent.stamps) {
    if (!creates)
      return nullptr;
    if (pool.size() == pages.size())
      pool.emplace_back();
    std::vector<Stamp> &stamps = pool[pages.size()];
    stamps.resize(1 << (kPageBits - globalShift));
    recent.stamps = pages[page] = stamps.data();
  }
  return recent.stamps + (address % (1 << kPageBits) >> globalShift);
}

void RaceDetector::checkGlobalRead(int64_t thread, Address address,
                                   uint64_t bytes) {
  for (Address at = address >> globalShift << globalShift; at < address + bytes;
       at += 1 << globalShift) {
    const Stamp *write = findGlobal(at, /*creates=*/false);
    if (write && !isOrderedInGrid(*write, now | thread))
      fail(Result::LaunchFailed, "a race: it reads global memory at ", Hex{at},
           ", which ", describe(*write, "wrote"));
  }
}

void RaceDetector::writeGlobal(int64_t thread, Address address, uint64_t bytes,
                               const char *data) {
  writtenBegin = std::min(writtenBegin, address);
  writtenEnd = std::max(writtenEnd, address + bytes);
  for (uint64_t i = 0; i < bytes; i += 1 << globalShift) {
    Stamp &write = *findGlobal(address + i, /*creates=*/true);
    if (!isOrderedInGrid(write, now | thread))
      for (uint64_t j = i; j < i + (1 << globalShift); ++j)
        overwritten.push_back({data + j, data[j], write, address + j, false});
    write = now | thread;
  }
}

void RaceDetector::compareOverwritten() {
  for (const Overwritten &byte : overwritten)
    if (*byte.data != byte.value)
      fail(Result::LaunchFailed, "a race: it changes ",
           byte.isShared ? concat("shared memory at offset ", byte.address)
                         : concat("global memory at ", Hex{byte.address}),
           ", which ", describe(byte.writer, "wrote"));
  overwritten.clear();
}
