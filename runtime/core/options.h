//===- options.h - Settings for an instance -------------------------------===//

#ifndef KILN_RUNTIME_CORE_OPTIONS_H
#define KILN_RUNTIME_CORE_OPTIONS_H

#include "kiln/runtime.h"

/// Settles an instance's thread count from `options` (which may be null), the
/// environment and the number of usable CPUs, in that order.
int kiln_choose_threads(const kiln_options *options, int cpus, int *threads);

#endif // KILN_RUNTIME_CORE_OPTIONS_H
