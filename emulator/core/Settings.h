//===- Settings.h - The machine that is emulated --------------------------===//

#ifndef KILN_EMULATOR_CORE_SETTINGS_H
#define KILN_EMULATOR_CORE_SETTINGS_H

#include <cstdint>
#include <string>

namespace kiln::emulator {

enum class Order { Mixed, Forward, Reverse };

/// docs/emulator.md describes each.
struct Settings {
  int64_t gpuCount = 2;
  int64_t driverVersion = 13000;
  /// Of the chips that take any kernel, this has the least shared memory.
  int64_t computeCapability = 120;
  int64_t memoryBytes = int64_t(8) << 30;
  bool hasPeerAccess = true;
  /// Which call fails, counted from 1: of `failingFunction`, or else of all.
  int64_t failingCall = 0;
  std::string failingFunction;
  Order order = Order::Mixed;
  bool checksRaces = true;
  bool countsAccesses = false;
  std::string reportPath;

  /// Reads the environment, and fails on a bad value.
  static Settings read();

  /// The most shared memory that a block may opt in to.
  int64_t getMaxSharedBytes() const;
};

/// The shared memory that a block may have without opting in.
inline constexpr int64_t kDefaultSharedBytes = 48 << 10;
inline constexpr int64_t kWarpSize = 32, kMaxThreads = 1024;

} // namespace kiln::emulator

#endif // KILN_EMULATOR_CORE_SETTINGS_H
