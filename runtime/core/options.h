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

/// Where the options, which may be null, say that the weights file is, or null.
const char *kiln_get_weights_path(const kiln_options *options);

/// The thread count that `options`, which may be null, or else the environment
/// asks for, or 0. Returns a status.
int kiln_choose_threads(const kiln_options *options, int *threads);

/// The CPU whose code the options, which may be null, or else the environment
/// ask for, or "".
const char *kiln_get_cpu_variant(const kiln_options *options);

#endif // KILN_RUNTIME_CORE_OPTIONS_H
