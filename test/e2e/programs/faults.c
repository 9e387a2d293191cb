//===- faults.c - Trouble at each point of an instance's life -------------===//
//
// Usage: faults fail|starve|fork cpu|gpu FOLDER STRIDE
//
// The linker's --wrap sends the runtime's requests of the system here. The life
// is lived once for each, or for one in STRIDE. That request then fails, or
// fails with all after it, or waits while another thread forks.
//
//===----------------------------------------------------------------------===//

#define _GNU_SOURCE

#include "lessons.h"
#include "wrap.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static enum { FAIL, STARVE, FORK } mode;
static bool is_on_gpu;
static int64_t many_rows;

/// The requests that the living thread has made, and the one to trouble.
static long requests, chosen;
static _Thread_local bool is_watched;
static sem_t paused, resumed;
/// A forked child closes this when it is about to wait for its parent.
static int child_signal = -1;

static atomic_long live_blocks, mapped_bytes, threads_started;

//===----------------------------------------------------------------------===//
// The system
//===----------------------------------------------------------------------===//

static bool must_fail(void) {
  if (!is_watched || ++requests < chosen)
    return false;
  if (mode != FORK)
    return requests == chosen || mode == STARVE;
  if (requests == chosen) {
    sem_post(&paused);
    sem_wait(&resumed);
  }
  return false;
}

static void *count_block(void *block) {
  live_blocks += block != NULL;
  return block;
}

// NOLINTBEGIN(readability-identifier-naming): the names are the linker's.
WRAP(void *, malloc, size_t size) {
  return must_fail() ? NULL : count_block(__real_malloc(size));
}

WRAP(void *, calloc, size_t count, size_t size) {
  return must_fail() ? NULL : count_block(__real_calloc(count, size));
}

WRAP(void *, realloc, void *block, size_t size) {
  if (must_fail())
    return NULL;
  live_blocks -= block != NULL;
  return count_block(__real_realloc(block, size));
}

WRAP(int, posix_memalign, void **block, size_t alignment, size_t size) {
  int code =
      must_fail() ? ENOMEM : __real_posix_memalign(block, alignment, size);
  live_blocks += code == 0;
  return code;
}

WRAP(void, free, void *block) {
  live_blocks -= block != NULL;
  __real_free(block);
  if (mode == FORK && block)
    must_fail();
}

WRAP(void *, mmap, void *at, size_t size, int access, int flags, int file,
     off_t offset) {
  if (must_fail()) {
    errno = ENOMEM;
    return MAP_FAILED;
  }
  void *pages = __real_mmap(at, size, access, flags, file, offset);
  mapped_bytes += pages == MAP_FAILED ? 0 : (long)size;
  return pages;
}

WRAP(int, munmap, void *at, size_t size) {
  mapped_bytes -= (long)size;
  return __real_munmap(at, size);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
     void *(*action)(void *), void *argument) {
  if (must_fail())
    return EAGAIN;
  ++threads_started;
  return __real_pthread_create(thread, attributes, action, argument);
}

WRAP(int, flock, int file, int operation) {
  if (child_signal >= 0)
    close(child_signal);
  child_signal = -1;
  int result = __real_flock(file, operation);
  if (mode == FORK)
    must_fail();
  return result;
}
// NOLINTEND(readability-identifier-naming)

//===----------------------------------------------------------------------===//
// A life
//===----------------------------------------------------------------------===//

enum { STEPS = 12, NOTE_BYTES = 20000 };
static char note[NOTE_BYTES];
static kiln_instance *student;

static uint64_t mix(uint64_t digest, const void *data, int64_t bytes) {
  for (int64_t i = 0; i < bytes; ++i)
    digest = digest * 1000003 + ((const unsigned char *)data)[i];
  return digest;
}

static uint64_t digest_variables(void) {
  static char data[1 << 16];
  uint64_t digest = 0;
  for (int i = 0; student && i < kiln_variable_count(&student_model); ++i) {
    const kiln_tensor_info *info = kiln_variable_info(&student_model, i);
    kiln_type type = kiln_tensor_type(info);
    int64_t count = 1;
    for (int axis = 0; axis < kiln_tensor_rank(info); ++axis)
      count *= kiln_tensor_size(info, axis);
    CHECK_OK(
        kiln_read_variable(student, kiln_tensor_name(info), type, data, count));
    digest = mix(digest, data, count * kiln_type_size(type));
  }
  return digest;
}

static uint64_t digest_prediction(kiln_instance *instance) {
  const void *scores = NULL;
  CHECK_OK(predict(instance, 0, many_rows));
  CHECK_OK(kiln_output(instance, 0, &scores, NULL));
  return mix(0, scores, many_rows * CLASSES * (int64_t)sizeof(float));
}

static int take_step(int step) {
  static char read[NOTE_BYTES];
  int status = KILN_OK;
  switch (step) {
  case 0:
    return enrol(4, &student);
  case 1:
    return predict(student, 0, 2);
  case 2:
    status = misread(student);
    CHECK(status != KILN_OK);
    return status == KILN_CHECK_FAILED ? KILN_OK : status;
  case 3:
    return is_on_gpu ? KILN_OK : kiln_profile_start(student, 100);
  case 4:
    return train(student, 0, many_rows);
  case 5:
    return kiln_save_with_note(student, "state", note);
  case 6:
    return predict(student, 0, many_rows);
  case 7:
    return train(student, 0, many_rows);
  case 8:
    return kiln_save_weights(student, "weights");
  case 9:
    return kiln_load(student, "state");
  case 10:
    status = kiln_read_note("state", read, sizeof read);
    CHECK(status != KILN_OK || strcmp(read, note) == 0);
    return status;
  default:
    return is_on_gpu ? KILN_OK : kiln_profile_save_trace(student, "trace");
  }
}

/// Returns a digest of what the instance has learnt.
static void *live(void *digest) {
  long threads = threads_started;
  for (int step = 0; step < STEPS; ++step) {
    uint64_t before = digest_variables();
    is_watched = true;
    int status = take_step(step);
    is_watched = false;
    if (status == KILN_OK)
      continue;
    if (status != KILN_OUT_OF_MEMORY ||
        !strstr(kiln_error(), "out of memory") ||
        digest_variables() != before) {
      fprintf(stderr, "request %ld, in step %d, gave status %d\n", chosen, step,
              status);
      fail_at(__FILE__, __LINE__, kiln_error());
    }
    CHECK_OK(take_step(step));
  }
  *(uint64_t *)digest = digest_variables() ^ digest_prediction(student);
  // Workers that could not be started come later.
  for (int calls = 0;
       mode != FORK && !is_on_gpu && threads_started < threads + 3; ++calls) {
    CHECK(calls < 300);
    CHECK_OK(predict(student, 0, many_rows / 8));
  }
  kiln_instance *last = student;
  student = NULL;
  is_watched = true;
  kiln_destroy(last);
  is_watched = false;
  return NULL;
}

//===----------------------------------------------------------------------===//
// Forks
//===----------------------------------------------------------------------===//

/// An instance that has used the pool, and is in no call.
static kiln_instance *elder;
static uint64_t first_prediction;

static void be_child(void) {
  alarm(100); // Turns a hang into a failure.
  kiln_instance *fresh = NULL;
  int caught = student ? predict(student, 0, 2) : KILN_BUSY;
  if (is_on_gpu) {
    CHECK(caught == KILN_BUSY || caught == KILN_UNSUPPORTED);
    CHECK(predict(elder, 0, 2) == KILN_UNSUPPORTED);
    CHECK(kiln_save(elder, "state") == KILN_UNSUPPORTED);
    CHECK(enrol(2, &fresh) == KILN_UNSUPPORTED);
    CHECK(strstr(kiln_error(), "forked"));
  } else {
    CHECK(caught == KILN_BUSY || caught == KILN_OK);
    CHECK(digest_prediction(elder) == first_prediction);
    CHECK(count_threads() == 2);
    CHECK_OK(enrol(3, &fresh));
    CHECK(digest_prediction(fresh) == first_prediction);
    CHECK(count_threads() == 3);
    CHECK_OK(kiln_save_with_note(fresh, "state", note));
  }
  kiln_destroy(student);
  kiln_destroy(elder);
  // The other instance is left for the exit to deal with.
  exit(0);
}

static void fork_when_paused(void) {
  sem_wait(&paused);
  int ends[2], status = -1;
  CHECK(pipe(ends) == 0);
  pid_t child = fork();
  if (child == 0) {
    child_signal = ends[1];
    be_child();
  }
  close(ends[1]);
  CHECK(read(ends[0], &status, 1) == 0);
  close(ends[0]);
  sem_post(&resumed);
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/// Each life has a new thread, and for forks a new pool.
static uint64_t run_life(long request) {
  if (mode == FORK) {
    CHECK_OK(enrol(2, &elder));
    first_prediction = digest_prediction(elder);
  }
  uint64_t digest = 0;
  pthread_t thread;
  requests = 0;
  chosen = request;
  CHECK(pthread_create(&thread, NULL, live, &digest) == 0);
  if (mode == FORK && request < INT32_MAX)
    fork_when_paused();
  CHECK(pthread_join(thread, NULL) == 0);
  kiln_destroy(elder);
  CHECK(live_blocks == 0 && mapped_bytes == 0);
  return digest;
}

int main(int argc, char **argv) {
  CHECK(argc == 5 && chdir(argv[3]) == 0);
  mode = strcmp(argv[1], "fork") == 0   ? FORK
         : strcmp(argv[1], "fail") == 0 ? FAIL
                                        : STARVE;
  is_on_gpu = strcmp(argv[2], "gpu") == 0;
  many_rows = is_on_gpu ? 3 : mode == FORK ? MAX_ROWS / 8 : MAX_ROWS;
  make_lessons();
  memset(note, 'n', sizeof note - 1);
  sem_init(&paused, 0, 0);
  sem_init(&resumed, 0, 0);

  uint64_t expected = run_life(INT32_MAX);
  long total = requests, stride = strtol(argv[4], NULL, 10);
  for (long request = 1; request <= total; request += stride)
    // The child's checkpoint may be the one that the parent loads.
    CHECK(run_life(request) == expected || mode == FORK);
  printf("%ld\n", total);
  return 0;
}
