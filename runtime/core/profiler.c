//===- profiler.c - Recording the runs of kernels -------------------------===//

#include "profiler.h"

#include "../cpu/event.h"
#include "instance.h"

static kiln_profiler *get_recording(kiln_abi_context *context) {
  kiln_profiler *profiler = ((kiln_instance *)context)->profiler;
  return profiler && profiler->is_recording ? profiler : NULL;
}

void kiln_begin_row(kiln_abi_context *context) {
  kiln_profiler *profiler = get_recording(context);
  if (profiler)
    profiler->start = kiln_read_clock();
}

void kiln_end_row(kiln_abi_context *context, int64_t row, int64_t flops,
                  int64_t bytes) {
  kiln_profiler *profiler = get_recording(context);
  if (!profiler)
    return;
  int64_t duration = kiln_read_clock() - profiler->start;
  kiln_kernel_profile *totals = &profiler->rows[row];
  ++totals->runs;
  totals->seconds += 1e-9 * (double)duration;
  totals->flops += (double)flops;
  totals->bytes += (double)bytes;
  if (profiler->event_count < profiler->event_capacity)
    profiler->events[profiler->event_count++] = (kiln_trace_event){
        row, profiler->start - profiler->origin, duration, flops, bytes};
}
