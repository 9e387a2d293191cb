//===- Counters.h - Bank conflicts and coalescing -------------------------===//

#ifndef KILN_EMULATOR_DEVICE_COUNTERS_H
#define KILN_EMULATOR_DEVICE_COUNTERS_H

#include "core/Report.h"
#include "core/Settings.h"

#include <array>

namespace kiln::emulator {

/// Lanes run one after another here, and together on a GPU. This puts them back
/// together: the Nth time that each lane runs an instruction is one request.
class AccessCounter {
public:
  explicit AccessCounter(std::vector<SiteCounters> &totals)
      : totals(totals), pending(2 * totals.size()) {}

  /// `address` is an offset for shared memory.
  void record(int64_t site, Space space, int64_t lane, uint64_t address,
              int64_t bytes);
  /// Adds up the requests, once every lane of a warp has stopped.
  void flush();

private:
  struct Request {
    std::array<uint64_t, kWarpSize> addresses{};
    /// 0 for a lane that took no part.
    std::array<int32_t, kWarpSize> bytes{};
  };
  struct Requests {
    std::vector<Request> list;
    std::array<uint32_t, kWarpSize> counts{};
  };

  static void countShared(const Request &request, int64_t width,
                          SiteCounters &counters);
  static void countGlobal(const Request &request, int64_t width,
                          SiteCounters &counters);

  std::vector<SiteCounters> &totals;
  /// For each site, its global and then its shared requests.
  std::vector<Requests> pending;
  std::vector<int64_t> touched;
};

} // namespace kiln::emulator

#endif // KILN_EMULATOR_DEVICE_COUNTERS_H
