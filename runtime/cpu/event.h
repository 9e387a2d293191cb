//===- event.h - Waiting that spins briefly and then sleeps ---------------===//

#ifndef KILN_RUNTIME_CPU_EVENT_H
#define KILN_RUNTIME_CPU_EVENT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/// Data that different threads write is kept this far apart. Lines are 64
/// bytes, but many CPUs fetch them in pairs.
#define KILN_CACHE_LINE 128

/// A word that one thread waits on and others change.
typedef struct kiln_event {
  _Atomic uint32_t value;
  atomic_bool has_sleeper;
} kiln_event;

/// Returns the event's value once it is no longer `old`. A waiter that
/// `is_idle` holds nothing up, so it offers its CPU to others while it spins.
uint32_t kiln_event_wait(kiln_event *event, uint32_t old, bool is_idle);

/// Wakes the waiter if it sleeps. Call it after a sequentially consistent
/// change of the value.
void kiln_event_wake(kiln_event *event);

/// Nanoseconds on a clock that never goes back.
int64_t kiln_read_clock(void);

#endif // KILN_RUNTIME_CPU_EVENT_H
