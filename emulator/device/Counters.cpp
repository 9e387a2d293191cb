//===- Counters.cpp - Bank conflicts and coalescing -----------------------===//

#include "device/Counters.h"

#include <algorithm>

using namespace kiln::emulator;

static constexpr int64_t kBanks = 32, kBankBytes = 4, kSectorBytes = 32;

static void removeDuplicates(std::vector<uint64_t> &values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

void AccessCounter::record(int64_t site, Space space, int64_t lane,
                           uint64_t address, int64_t bytes) {
  int64_t index = 2 * site + (space == Space::Shared);
  Requests &requests = pending[index];
  if (requests.list.empty())
    touched.push_back(index);
  uint32_t turn = requests.counts[lane]++;
  if (turn == requests.list.size())
    requests.list.emplace_back();
  requests.list[turn].addresses[lane] = address;
  requests.list[turn].bytes[lane] = bytes;
}

/// The banks serve 128 bytes at once: the whole warp if each lane asks for up
/// to 4, half of it for 8, and a quarter for 16. Within such a phase each bank
/// gives one word a pass, to all the lanes that want it.
void AccessCounter::countShared(const Request &request, int64_t width,
                                SiteCounters &counters) {
  ++counters.sharedRequests;
  int64_t lanes = kBanks * kBankBytes / std::max(width, kBankBytes);
  std::vector<uint64_t> words;
  for (int64_t first = 0; first < kWarpSize; first += lanes) {
    words.clear();
    for (int64_t lane = first; lane < first + lanes; ++lane)
      for (int64_t i = 0; i < request.bytes[lane]; i += kBankBytes)
        words.push_back((request.addresses[lane] + i) / kBankBytes);
    removeDuplicates(words);
    std::array<int64_t, kBanks> passes{};
    for (uint64_t word : words)
      ++passes[word % kBanks];
    counters.bankConflicts +=
        std::max<int64_t>(std::ranges::max(passes) - 1, 0);
  }
}

void AccessCounter::countGlobal(const Request &request, int64_t width,
                                SiteCounters &counters) {
  ++counters.globalRequests;
  std::vector<uint64_t> addresses;
  for (int64_t lane = 0; lane < kWarpSize; ++lane)
    if (request.bytes[lane])
      addresses.push_back(request.addresses[lane]);
  removeDuplicates(addresses);
  counters.minimumSectors +=
      (addresses.size() * width + kSectorBytes - 1) / kSectorBytes;
  for (uint64_t &address : addresses)
    address /= kSectorBytes;
  removeDuplicates(addresses);
  counters.sectors += addresses.size();
}

void AccessCounter::flush() {
  for (int64_t index : touched) {
    SiteCounters &counters = totals[index / 2];
    for (const Request &request : pending[index].list) {
      // An access that is too wide or too little aligned for one instruction
      // becomes several.
      int64_t bytes = std::ranges::max(request.bytes);
      int64_t widths = bytes | counters.site.alignment | 16;
      int64_t width = widths & -widths;
      for (int64_t offset = 0; offset < bytes; offset += width) {
        Request part;
        for (int64_t lane = 0; lane < kWarpSize; ++lane) {
          part.addresses[lane] = request.addresses[lane] + offset;
          part.bytes[lane] = request.bytes[lane] ? width : 0;
        }
        (index % 2 ? countShared : countGlobal)(part, width, counters);
      }
    }
    pending[index].list.clear();
    pending[index].counts.fill(0);
  }
  touched.clear();
}
