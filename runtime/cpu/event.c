//===- event.c - Waiting that spins briefly and then sleeps ---------------===//

#define _GNU_SOURCE

#include "event.h"

#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/// From linux/futex.h, which toolchains for musl often lack.
enum { FUTEX_WAIT_PRIVATE = 128, FUTEX_WAKE_PRIVATE = 129 };

enum {
  /// Waking a sleeper takes tens of microseconds, so spinning has to outlast
  /// the usual gap between two kernels, serial kernels included.
  SPIN_NANOSECONDS = 500 * 1000,
  /// Most gaps are shorter than this, and a system call would lengthen them.
  YIELD_AFTER_NANOSECONDS = 20 * 1000,
  SPINS_PER_CLOCK_READ = 64,
};

static void relax(void) {
#if defined(__x86_64__)
  __asm__ volatile("pause");
#else
  __asm__ volatile("isb"); // Most cores treat "yield" as a no-op.
#endif
}

int64_t kiln_read_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

uint32_t kiln_event_wait(kiln_event *event, uint32_t old, bool is_idle) {
  uint32_t value = old;
  for (int64_t start = 0, waited = 0; waited < SPIN_NANOSECONDS;) {
    for (int i = 0; i < SPINS_PER_CLOCK_READ; ++i) {
      value = atomic_load_explicit(&event->value, memory_order_acquire);
      if (value != old)
        return value;
      relax();
    }
    int64_t now = kiln_read_clock();
    start = start ? start : now;
    waited = now - start;
    if (is_idle && waited > YIELD_AFTER_NANOSECONDS)
      sched_yield();
  }

  // Either the waker sees the flag, or this thread sees the new value.
  for (;;) {
    atomic_store(&event->has_sleeper, true);
    value = atomic_load(&event->value);
    if (value != old)
      break;
    syscall(SYS_futex, &event->value, FUTEX_WAIT_PRIVATE, old, NULL, NULL, 0);
  }
  atomic_store(&event->has_sleeper, false);
  return value;
}

void kiln_event_wake(kiln_event *event) {
  // Clearing the flag spares later wakers the call while the sleeper gets up.
  if (atomic_load(&event->has_sleeper) &&
      atomic_exchange(&event->has_sleeper, false))
    syscall(SYS_futex, &event->value, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}
