//===- Accesses.cpp - Checking what kernels read and write ----------------===//

#include "device/Executor.h"

#include <cstring>

using namespace kiln::emulator;

static void checkAlignment(Address address, int64_t alignment) {
  if (address & (alignment - 1))
    fail(Result::MisalignedAddress, "the address ", Hex{address},
         " is not aligned to ", alignment, " bytes");
}

void Executor::prepareMemory() {
  const Kernel &kernel = *launch->kernel;
  variables.assign(kernel.variables, kernel.variables + kernel.variableCount);
  variables.push_back({kernel.staticSharedBytes, launch->dynamicSharedBytes});
  recentAllocations.assign(kernel.siteCount, nullptr);
  races.startLaunch(kernel,
                    kernel.staticSharedBytes + launch->dynamicSharedBytes);
}

[[noreturn, gnu::cold]] static void
failOutsideShared(std::span<const SharedVariable> variables, Address address,
                  int64_t bytes) {
  // The nearest window, since an index may be negative.
  uint64_t index =
      ((address + (1 << (kSharedWindowBits - 1))) >> kSharedWindowBits) - 1;
  if (index >= variables.size())
    fail(Result::IllegalAddress, bytes, " bytes at ", Hex{address},
         " are out of bounds of shared memory");
  const SharedVariable &variable = variables[index];
  fail(Result::IllegalAddress, bytes, " bytes are out of bounds: at offset ",
       int64_t(address - getSharedAddress(index, variable.offset)), " in ",
       variable.bytes, " bytes of ",
       index + 1 == variables.size() ? "dynamic" : "static", " shared memory");
}

/// Returns the offset in the block's memory.
[[gnu::always_inline]] inline uint32_t
Executor::checkShared(Address address, int64_t bytes, int64_t alignment) const {
  uint64_t index = (address >> kSharedWindowBits) - 1;
  int64_t offset = address % (1 << kSharedWindowBits);
  if (index >= variables.size() || offset < variables[index].offset ||
      offset + bytes > variables[index].offset + variables[index].bytes)
    failOutsideShared(variables, address, bytes);
  checkAlignment(offset, alignment);
  return offset;
}

[[gnu::always_inline]] inline char *Executor::checkGlobal(int64_t site,
                                                          Address address,
                                                          int64_t bytes,
                                                          int64_t alignment) {
  const Allocation *&allocation = recentAllocations[site];
  if (!allocation || !allocation->contains(address, bytes)) [[unlikely]] {
    allocation = &memory.get(address, bytes, Result::IllegalAddress);
    if (!allocation->isPinned && !(reachableGPUs >> allocation->gpu & 1))
      fail(Result::IllegalAddress, Hex{address}, " is on GPU ", allocation->gpu,
           ", to which peer access is not enabled");
  }
  checkAlignment(address, alignment);
  return allocation->translate(address);
}

[[gnu::always_inline]] inline char *Executor::translate(Fiber &fiber,
                                                        Address address) {
  const Site &site = sites[fiber.site];
  Space space = site.space;
  if (space == Space::Generic) {
    if (reinterpret_cast<Address>(fiber.stack) - address < Stacks::kBytes / 2)
      return reinterpret_cast<char *>(address);
    bool isShared = (address >> kSharedWindowBits) - 1 < variables.size();
    space = isShared ? Space::Shared : Space::Global;
  }
  bool isRead = settings.checksRaces && site.operation == Operation::Load;
  bool isWrite = settings.checksRaces && site.operation == Operation::Store;

  if (space == Space::Shared) {
    uint32_t offset = checkShared(address, site.size, site.alignment);
    count(fiber, space, offset, site.size);
    if (isRead)
      races.readShared(fiber.index, offset, site.size);
    else if (isWrite)
      races.writeShared(fiber.index, offset, site.size, getShared(offset));
    return getShared(offset);
  }

  char *data = checkGlobal(fiber.site, address, site.size, site.alignment);
  count(fiber, space, address, site.size);
  if (isRead)
    races.readGlobal(fiber.index, address, site.size);
  else if (isWrite)
    races.writeGlobal(fiber.index, address, site.size, data);
  return data;
}

void *Executor::access(Thread *thread, int64_t site, uint64_t address) {
  auto &fiber = static_cast<Fiber &>(*thread);
  Executor &self = *fiber.executor;
  try {
    self.races.finishStore();
    fiber.site = site;
    return self.translate(fiber, address);
  } catch (Failure &failure) {
    self.fault = std::move(failure);
  }
  self.suspend(fiber);
  return nullptr;
}

void Executor::startCopy(Fiber &fiber) {
  uint32_t bytes = sites[fiber.site].size, sourceBytes = fiber.operands[2];
  if (sourceBytes > bytes)
    fail(Result::IllegalInstruction, "it takes ", sourceBytes,
         " bytes of the source for a copy of ", bytes);
  uint32_t offset = checkShared(fiber.operands[0], bytes, bytes);
  count(fiber, Space::Shared, offset, bytes);

  Address address = fiber.operands[1];
  const char *source = nullptr;
  if (sourceBytes)
    source = checkGlobal(fiber.site, address, sourceBytes, bytes);
  count(fiber, Space::Global, address, sourceBytes ? bytes : 0);
  if (settings.checksRaces) {
    races.startAsyncCopy(fiber.index, offset, bytes);
    if (sourceBytes)
      races.readGlobal(fiber.index, address, sourceBytes);
  }
  poison(getShared(offset), bytes);
  fiber.copies.push_back(
      {offset, bytes, sourceBytes, source, fiber.committedGroups});
}

/// Lands the copies of the first `groups` groups that the thread committed.
void Executor::finishCopies(Fiber &fiber, int64_t groups) {
  auto copy = fiber.copies.begin();
  for (; copy != fiber.copies.end() && copy->group < groups; ++copy) {
    char *target = getShared(copy->offset);
    std::memset(target, 0, copy->bytes);
    if (copy->source)
      std::memcpy(target, copy->source, copy->sourceBytes);
    if (settings.checksRaces)
      races.finishAsyncCopy(fiber.index, copy->offset, copy->bytes);
  }
  fiber.copies.erase(fiber.copies.begin(), copy);
}

const char *Executor::readMatrixRow(Fiber &fiber) {
  uint32_t offset = checkShared(fiber.operands[0], 16, 16);
  count(fiber, Space::Shared, offset, 16);
  if (settings.checksRaces)
    races.readShared(fiber.index, offset, 16, /*isForWarp=*/true);
  return getShared(offset);
}
