//===- soak.c - Calls and instances, over and over ------------------------===//
//
// Usage: soak CALLS CYCLES CHECKPOINT
//
//===----------------------------------------------------------------------===//

#include "lessons.h"
#include "usage.h"

#include <pthread.h>

enum { THREADS = 3, CALLERS = 3, MANY_ROWS = 600 };
static const char *checkpoint;

static void make_calls(kiln_instance *instance, long count) {
  float scores[MANY_ROWS * CLASSES];
  for (long i = 0; i < count; ++i) {
    int64_t first = i % 1000, rows = i % 997 == 0 ? MANY_ROWS - i % 7 : i % 7;
    if (i % 11 == 0) {
      CHECK_OK(train(instance, first, rows + 1));
    } else if (i % 13 == 0) {
      CHECK(misread(instance) == KILN_CHECK_FAILED);
    } else if (i % 17 == 0) {
      CHECK(predict(instance, 0, INT64_C(1) << 40) == KILN_OUT_OF_MEMORY);
    } else if (i % 2 == 0) {
      CHECK_OK(predict(instance, first, rows));
      CHECK_OK(kiln_output(instance, 1, NULL, NULL));
    } else {
      CHECK_OK(
          student_run(instance, rows, features + first, ids, scores, NULL));
    }
  }
}

static void *cycle(void *count) {
  for (long i = 0; i < *(const long *)count; ++i) {
    kiln_instance *instance = NULL;
    CHECK_OK(enrol(1 + (int)(i % THREADS), &instance));
    CHECK_OK(predict(instance, 0,
                     i % 100 == 1 ? MAX_ROWS
                     : i % 8 == 2 ? MANY_ROWS
                                  : 2));
    CHECK(misread(instance) == KILN_CHECK_FAILED);
    if (i % 100 == 0)
      CHECK_OK(kiln_save(instance, checkpoint));
    if (i % 10 == 0)
      CHECK_OK(kiln_load(instance, checkpoint));
    kiln_destroy(instance);
  }
  return NULL;
}

static void run_on_threads(int threads, void *(*action)(void *),
                           void *argument) {
  pthread_t started[64];
  CHECK(threads <= 64);
  for (int i = 0; i < threads; ++i)
    CHECK(pthread_create(&started[i], NULL, action, argument) == 0);
  for (int i = 0; i < threads; ++i)
    CHECK(pthread_join(started[i], NULL) == 0);
  expect_threads(1);
}

static void *do_nothing(void *argument) { return argument; }

static void *call_for_ever(void *instance) {
  for (;;)
    CHECK_OK(predict(instance, 0, MAX_ROWS));
}

int main(int argc, char **argv) {
  CHECK(argc == 4);
  long calls = strtol(argv[1], NULL, 10), cycles = strtol(argv[2], NULL, 10);
  checkpoint = argv[3];
  make_lessons();
  // How many arenas and spare stacks libc keeps would depend on timing.
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TOP_PAD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  run_on_threads(CALLERS * THREADS, do_nothing, NULL);

  kiln_instance *instance = NULL;
  CHECK_OK(enrol(THREADS, &instance));
  CHECK_OK(train(instance, 0, 2 * MANY_ROWS));
  CHECK_OK(predict(instance, 0, 2 * MANY_ROWS));
  make_calls(instance, 1000);
  usage before = measure_usage();
  make_calls(instance, calls);
  expect_no_growth(before);
  expect_threads(THREADS);
  kiln_destroy(instance);

  long each = 30;
  run_on_threads(CALLERS, cycle, &each);
  before = measure_usage();
  each = cycles / 2;
  run_on_threads(1, cycle, &each);
  each = cycles / 2 / CALLERS + 1;
  run_on_threads(CALLERS, cycle, &each);
  expect_no_growth(before);

  // A program may exit in the middle of a call.
  pthread_t thread;
  CHECK_OK(enrol(THREADS, &instance));
  CHECK(pthread_create(&thread, NULL, call_for_ever, instance) == 0);
  expect_threads(1 + THREADS);
  return 0;
}
