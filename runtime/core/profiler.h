//===- profiler.h - Recording the runs of kernels -------------------------===//
//
// Every program has this much. The functions that start and read a profile are
// in state/profile.c, which only a program that calls them links.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_RUNTIME_CORE_PROFILER_H
#define KILN_RUNTIME_CORE_PROFILER_H

#include "kiln/abi.h"
#include "kiln/runtime.h"

#include <stdbool.h>

/// One run of a kernel. Times are in nanoseconds from the profile's start.
typedef struct kiln_trace_event {
  int64_t row, start, duration, flops, bytes;
} kiln_trace_event;

/// One allocation, which `events` points into.
typedef struct kiln_profiler {
  bool is_recording;
  /// The clock when the profile started, and when the running kernel did.
  int64_t origin, start;
  kiln_trace_event *events;
  int64_t event_count, event_capacity;
  kiln_kernel_profile rows[];
} kiln_profiler;

/// As in `kiln_abi_services`.
void kiln_begin_row(kiln_abi_context *context);
void kiln_end_row(kiln_abi_context *context, int64_t row, int64_t flops,
                  int64_t bytes);

#endif // KILN_RUNTIME_CORE_PROFILER_H
