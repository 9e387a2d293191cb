//===- Memory.h - Device memory and pinned host memory --------------------===//

#ifndef KILN_EMULATOR_CORE_MEMORY_H
#define KILN_EMULATOR_CORE_MEMORY_H

#include "kiln/Emulator/Driver.h"

#include <cstdlib>
#include <map>
#include <memory>
#include <string>

namespace kiln::emulator {

/// Repeated, this is a NaN in each float type and a huge value in each integer.
inline constexpr uint32_t kPoison = 0x7ff77ff7;
void poison(char *data, size_t bytes);

struct Allocation {
  Address address = 0;
  uint64_t bytes = 0;
  /// The GPU whose context made it.
  int gpu = 0;
  bool isPinned = false;
  std::unique_ptr<char, decltype(&std::free)> data{nullptr, &std::free};

  bool contains(Address begin, uint64_t size) const {
    return begin - address <= bytes && size <= bytes - (begin - address);
  }
  char *translate(Address at) const { return data.get() + (at - address); }
};

/// Device addresses lie in a range that the host can neither read nor write,
/// with gaps between allocations. The bytes are kept elsewhere.
class Memory {
public:
  const Allocation &allocate(int gpu, uint64_t bytes, bool isPinned);
  void release(Address address);
  /// Returns how many allocations that freed.
  int64_t releaseAll(int gpu);

  /// The allocation that holds the byte at `address`, or null.
  const Allocation *find(Address address) const;
  /// The allocation that holds all of the range. Fails with `result` if none
  /// does, and says what is near.
  const Allocation &get(Address address, uint64_t bytes, Result result) const;

  /// Whether the address is in the range of device memory, allocated or not.
  static bool isOnDevice(Address address);

  uint64_t getBytesOn(int gpu) const;
  const std::map<Address, Allocation> &getAll() const { return allocations; }

private:
  Address findRoom(uint64_t bytes);

  std::map<Address, Allocation> allocations;
  /// The search for room starts here, so freed addresses stay unused for long.
  Address cursor = 0;
};

} // namespace kiln::emulator

#endif // KILN_EMULATOR_CORE_MEMORY_H
