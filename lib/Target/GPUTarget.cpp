//===- GPUTarget.cpp - The GPU that kernels are for -----------------------===//

#include "kiln/Target/GPUTarget.h"

#include "kiln/Support/Text.h"

using namespace kiln;

namespace {
struct Chip {
  int64_t computeCapability, ptxVersion, driverVersion, multiprocessors;
};
} // namespace

/// Older chips lack `cp.async`, and tensor cores for bf16 and tf32.
static constexpr Chip kChips[] = {{80, 70, 11000, 108}, {86, 71, 11010, 82},
                                  {87, 74, 11040, 16},  {89, 78, 11080, 128},
                                  {90, 78, 11080, 132}, {100, 86, 12070, 148},
                                  {120, 87, 12080, 170}};

/// sm_86, sm_89 and sm_120 allow no more.
static constexpr int64_t kPortableSharedBytes = 99 << 10;

Expected<GPUTarget> GPUTarget::get(StringRef chip) {
  SmallVector<std::string> known;
  for (const Chip &row : kChips) {
    known.push_back("sm_" + std::to_string(row.computeCapability));
    if (chip.empty() || chip == known.back())
      return GPUTarget{.chip = known.back(),
                       .computeCapability = row.computeCapability,
                       .ptxVersion = row.ptxVersion,
                       .driverVersion = row.driverVersion,
                       .sharedBytes = kPortableSharedBytes,
                       .multiprocessors = row.multiprocessors};
  }
  return makeError("--gpu " + quote(chip) + " is not a chip that kiln knows; " +
                   "choose among " + quoteAll(known) +
                   ", whose code also runs on later chips");
}
