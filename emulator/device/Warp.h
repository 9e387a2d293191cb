//===- Warp.h - Instructions that lanes run together ----------------------===//

#ifndef KILN_EMULATOR_DEVICE_WARP_H
#define KILN_EMULATOR_DEVICE_WARP_H

#include "core/Settings.h"
#include "kiln/Emulator/Image.h"

#include <array>

namespace kiln::emulator {

/// The operands of each lane, or null for one that takes no part.
using Lanes = std::array<uint64_t *, kWarpSize>;

/// Each replaces the operands with the results.
void shuffle(Operation operation, const Lanes &lanes);
void vote(Operation operation, const Lanes &lanes);
void multiplyMatrices(const Site &site, const Lanes &lanes);
/// `rows` has the 16 bytes that each lane's address points to.
void loadMatrices(const Site &site,
                  const std::array<const char *, kWarpSize> &rows,
                  const Lanes &lanes);

} // namespace kiln::emulator

#endif // KILN_EMULATOR_DEVICE_WARP_H
