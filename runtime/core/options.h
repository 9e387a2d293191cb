//===- options.h - Settings for an instance -------------------------------===//

#ifndef KILN_RUNTIME_CORE_OPTIONS_H
#define KILN_RUNTIME_CORE_OPTIONS_H

#include "kiln/runtime.h"

#include <stdbool.h>

typedef struct kiln_gpu_options {
  int first;
  bool takes_device_pointers, has_stream;
  void *stream;
} kiln_gpu_options;

/// `options` may be null.
kiln_gpu_options kiln_get_gpu_options(const kiln_options *options);

/// Settles an instance's thread count from `options` (which may be null), the
/// environment and the number of usable CPUs, in that order.
int kiln_choose_threads(const kiln_options *options, int cpus, int *threads);

/// The CPU whose code the options, which may be null, or else the environment
/// ask for, or "".
const char *kiln_get_cpu_variant(const kiln_options *options);

#endif // KILN_RUNTIME_CORE_OPTIONS_H
