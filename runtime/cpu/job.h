//===- job.h - One loop, divided among threads ----------------------------===//
//
// The items of a loop are grouped into units of at least a grain, and the units
// into one contiguous share for each thread. A thread works through its own
// share from the front, so from kernel to kernel it tends to meet the same part
// of each tensor, and then steals from the back of the others.
//
// A job is reused for loop after loop, and a worker may turn up at any time,
// even long after the loop it was called for. So a worker first claims units,
// and only then reads what the loop is: a loop cannot end while units are out.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_RUNTIME_CPU_JOB_H
#define KILN_RUNTIME_CPU_JOB_H

#include "event.h"
#include "kiln/abi.h"

#include <stdalign.h>

typedef struct kiln_job kiln_job;

typedef struct kiln_share {
  /// The unclaimed units: the first in the low half, the end in the high half.
  alignas(KILN_CACHE_LINE) _Atomic uint64_t range;
  kiln_job *job;
} kiln_share;

struct kiln_job {
  kiln_abi_task task;
  const void *arguments;
  int64_t unit_items;
  int64_t longer_units; ///< This many units at the front have one more item.
  uint64_t float_mode;
  atomic_int share_count;

  /// Counts the units that are not yet done.
  alignas(KILN_CACHE_LINE) kiln_event pending;
  kiln_share shares[];
};

/// Makes a job for up to `threads` threads, or returns null. `free` frees it.
kiln_job *kiln_job_create(int threads);

/// Opens a loop of at least one grain for each of `threads` threads.
void kiln_job_start(kiln_job *job, kiln_abi_task task, const void *arguments,
                    int64_t count, int64_t grain, int threads);

/// Works on the job of `home` until nothing is left to claim.
void kiln_job_help(kiln_share *home);

/// Works as the owner of the first share, and returns when the loop is done.
void kiln_job_finish(kiln_job *job);

#endif // KILN_RUNTIME_CPU_JOB_H
