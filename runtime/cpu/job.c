//===- job.c - One loop, divided among threads ----------------------------===//

#include "job.h"

#include "../core/buffer.h"

#include <stdlib.h>
#include <string.h>

enum {
  MAX_UNITS = 1 << 30,
  /// A claim takes this fraction of what is left in a share. Chunks then start
  /// large, which costs few claims, and end small, which evens out the finish.
  CLAIM_DIVISOR = 3,
};

// The floating-point mode covers rounding and flushing to zero. Workers take
// the caller's, or results would depend on which thread did which item.
#if defined(__x86_64__)
static uint64_t get_float_mode(void) {
  const uint32_t exception_flags = 0x3f;
  return __builtin_ia32_stmxcsr() & ~exception_flags;
}

static void set_float_mode(uint64_t mode) {
  __builtin_ia32_ldmxcsr((uint32_t)mode);
}
#else
static uint64_t get_float_mode(void) {
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

static void set_float_mode(uint64_t mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#endif

kiln_job *kiln_job_create(int threads) {
  size_t bytes = sizeof(kiln_job) + threads * sizeof(kiln_share);
  kiln_job *job = kiln_allocate_aligned(KILN_CACHE_LINE, bytes);
  if (!job)
    return NULL;
  memset(job, 0, bytes);
  for (int i = 0; i < threads; ++i)
    job->shares[i].job = job;
  return job;
}

static uint64_t pack_range(uint64_t first, uint64_t end) {
  return first | end << 32;
}

void kiln_job_start(kiln_job *job, kiln_abi_task task, const void *arguments,
                    int64_t count, int64_t grain, int threads) {
  int64_t units = count / grain < MAX_UNITS ? count / grain : MAX_UNITS;
  job->task = task;
  job->arguments = arguments;
  job->unit_items = count / units;
  job->longer_units = count % units;
  job->float_mode = get_float_mode();
  atomic_store_explicit(&job->share_count, threads, memory_order_relaxed);
  atomic_store_explicit(&job->pending.value, (uint32_t)units,
                        memory_order_relaxed);
  // Rounding up gives any odd unit to the caller, which starts soonest.
  for (int64_t i = 0, first = 0; i < threads; ++i) {
    int64_t end = (units * (i + 1) + threads - 1) / threads;
    atomic_store_explicit(&job->shares[i].range, pack_range(first, end),
                          memory_order_release);
    first = end;
  }
}

static int64_t get_first_item(const kiln_job *job, int64_t unit) {
  return unit * job->unit_items +
         (unit < job->longer_units ? unit : job->longer_units);
}

/// Claims and runs chunks of `share` until it is empty. Returns their units.
static uint32_t drain(kiln_share *share, bool from_front) {
  uint32_t done = 0;
  uint64_t range = atomic_load_explicit(&share->range, memory_order_relaxed);
  for (;;) {
    uint32_t first = (uint32_t)range, end = (uint32_t)(range >> 32);
    if (first == end)
      return done;
    uint32_t units = (end - first + CLAIM_DIVISOR - 1) / CLAIM_DIVISOR;
    uint32_t start = from_front ? first : end - units;
    uint64_t rest =
        from_front ? pack_range(first + units, end) : pack_range(first, start);
    if (!atomic_compare_exchange_weak_explicit(&share->range, &range, rest,
                                               memory_order_acquire,
                                               memory_order_relaxed))
      continue;

    const kiln_job *job = share->job;
    if (done == 0 && get_float_mode() != job->float_mode)
      set_float_mode(job->float_mode);
    job->task(job->arguments, get_first_item(job, start),
              get_first_item(job, start + units));
    done += units;
    range = rest;
  }
}

void kiln_job_help(kiln_share *home) {
  kiln_job *job = home->job;
  uint32_t done = drain(home, /*from_front=*/true);
  int64_t count = atomic_load_explicit(&job->share_count, memory_order_relaxed);
  for (int64_t i = 1; i < count; ++i)
    done += drain(&job->shares[(home - job->shares + i) % count],
                  /*from_front=*/false);
  if (done && atomic_fetch_sub(&job->pending.value, done) == done)
    kiln_event_wake(&job->pending);
}

void kiln_job_finish(kiln_job *job) {
  kiln_job_help(&job->shares[0]);
  uint32_t pending =
      atomic_load_explicit(&job->pending.value, memory_order_acquire);
  while (pending)
    pending = kiln_event_wait(&job->pending, pending, /*is_idle=*/false);
}
