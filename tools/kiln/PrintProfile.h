//===- PrintProfile.h - A table of where the time went --------------------===//

#ifndef KILN_TOOLS_KILN_PRINTPROFILE_H
#define KILN_TOOLS_KILN_PRINTPROFILE_H

#include "kiln/Driver/Peaks.h"
#include "kiln/runtime.h"

namespace kiln {

/// Lists the `kernels` that ran, the slowest first, in `calls` calls that took
/// `seconds` in all.
void printProfile(ArrayRef<const kiln_kernel_profile *> kernels, size_t calls,
                  double seconds, const Peaks &peaks, raw_ostream &os);

} // namespace kiln

#endif // KILN_TOOLS_KILN_PRINTPROFILE_H
