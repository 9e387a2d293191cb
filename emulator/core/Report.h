//===- Report.h - What the emulator has been asked to do ------------------===//

#ifndef KILN_EMULATOR_CORE_REPORT_H
#define KILN_EMULATOR_CORE_REPORT_H

#include "kiln/Emulator/Image.h"

#include <map>
#include <string>
#include <vector>

namespace kiln::emulator {

/// The costs of one instruction, summed over the times that a warp ran it.
struct SiteCounters {
  Site site{};
  int64_t sharedRequests = 0;
  /// Passes over the banks, beyond those that the width of the access needs.
  int64_t bankConflicts = 0;
  int64_t globalRequests = 0;
  /// The 32-byte sectors touched, and the fewest that could hold those bytes.
  int64_t sectors = 0, minimumSectors = 0;
};

struct KernelReport {
  /// On each GPU.
  std::vector<int64_t> launches;
  /// Empty unless counters are on.
  std::vector<SiteCounters> sites;
};

enum class Direction { HostToDevice, DeviceToHost, WithinDevice, Peer, OnHost };

/// Work is counted when it runs, so each launch of a graph counts its nodes.
struct Report {
  struct Traffic {
    int64_t count = 0, bytes = 0;
  };

  std::map<std::string, int64_t, std::less<>> calls;
  std::map<Direction, Traffic> copies;
  std::map<std::string, KernelReport> kernels;
  int64_t graphLaunches = 0;

  /// `live` has the number of each kind of thing that is yet to be freed.
  std::string toJSON(int64_t gpuCount,
                     const std::map<std::string, int64_t> &live) const;
};

/// The instruction's name in PTX.
const char *getName(Operation operation);

} // namespace kiln::emulator

#endif // KILN_EMULATOR_CORE_REPORT_H
