//===- Peaks.h - The most that this machine can do ------------------------===//

#ifndef KILN_DRIVER_PEAKS_H
#define KILN_DRIVER_PEAKS_H

#include "kiln/Target/Target.h"

namespace kiln {

/// Each is a rate per second.
struct Peaks {
  /// f32 operations, as multiply-adds on the target's widest vectors.
  double flops = 0;
  /// Bytes read from main memory.
  double bytes = 0;
};

/// Compiles small loops for `target`, which this machine must be able to run,
/// and times them on `threads` at once. It takes about half a second.
Expected<Peaks> measurePeaks(const Target &target, int threads);

} // namespace kiln

#endif // KILN_DRIVER_PEAKS_H
