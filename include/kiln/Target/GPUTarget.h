//===- GPUTarget.h - The GPU that kernels are for -------------------------===//

#ifndef KILN_TARGET_GPUTARGET_H
#define KILN_TARGET_GPUTARGET_H

#include "kiln/Support/LLVM.h"

#include <string>

namespace kiln {

/// All that the generators know of an NVIDIA GPU. Its PTX also runs on every
/// later chip.
struct GPUTarget {
  /// As `--gpu` names it: "sm_80".
  std::string chip;
  /// 80 for that.
  int64_t computeCapability = 0;
  /// The oldest PTX that has the chip (70 for 7.0), and the oldest driver that
  /// reads it (11000 for CUDA 11.0).
  int64_t ptxVersion = 0, driverVersion = 0;
  /// The shared memory that a block may have on this chip and all later ones.
  int64_t sharedBytes = 0;
  /// Of a large part with this chip. It guides how finely work is cut.
  int64_t multiprocessors = 0;

  /// `--precision tf32`: f32 contractions may round operands for tensor cores.
  bool allowsTF32 = false;
  /// `--emulate`: the kernels are compiled for the host.
  bool isEmulated = false;

  /// Describes the chip that `--gpu` names. The default is sm_80.
  static Expected<GPUTarget> get(StringRef chip);
};

} // namespace kiln

#endif // KILN_TARGET_GPUTARGET_H
