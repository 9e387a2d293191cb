//===- gpu.c - A model on a GPU, as programs use it -----------------------===//
//
// Runs the scene that its argument names. It is linked with the emulator, which
// it also calls itself, as a program with CUDA code of its own calls the
// driver.
//
//===----------------------------------------------------------------------===//

#include "../../../runtime/cuda/driver.h"
#include "check.h"
#include "learner.h"

#include <pthread.h>
#include <string.h>

#define DECLARE(name, symbol, parameters) kiln_cu_result symbol parameters;
KILN_CU_FUNCTIONS(DECLARE)

enum { ROWS = 5, WIDTH = 32, CLASSES = 4, CALLS = 5, MANY_ROWS = 20000 };

static float x[MANY_ROWS * WIDTH];
typedef float scores[ROWS * CLASSES];

static kiln_instance *create(const kiln_options *options) {
  kiln_instance *instance;
  CHECK_OK(kiln_create(&learner_model, options, &instance));
  return instance;
}

static int are_same(const scores a, const scores b) {
  for (int i = 0; i < ROWS * CLASSES; ++i)
    if (a[i] != b[i])
      return 0;
  return 1;
}

static void print_failure(int status) {
  printf("%d %s\n", status, kiln_error());
}

static void fail_to_create(void) {
  kiln_instance *instance;
  print_failure(kiln_create(&learner_model, NULL, &instance));
  CHECK(!instance);
}

static void exhaust_memory(void) {
  kiln_instance *instance = create(NULL);
  scores before, after;
  CHECK_OK(learner_run(instance, ROWS, x, before));
  print_failure(learner_run(instance, MANY_ROWS, x, NULL));
  CHECK_OK(learner_run(instance, ROWS, x, after));
  CHECK(are_same(before, after));
  kiln_destroy(instance);
}

/// The labels are checked by a kernel, in graphs as well as outside them.
static void fail_a_check(void) {
  kiln_instance *steady = create(NULL), *troubled = create(NULL);
  const int64_t good[ROWS] = {0, 3, 1, 2, 3}, bad[ROWS] = {0, 3, 77, 2, 3};
  for (int step = 0; step < 3; ++step) {
    float loss, expected;
    print_failure(learner_train_step(troubled, ROWS, x, bad, &loss));
    CHECK_OK(learner_train_step(troubled, ROWS, x, good, &loss));
    CHECK_OK(learner_train_step(steady, ROWS, x, good, &expected));
    CHECK(loss == expected);
  }
  kiln_destroy(steady);
  kiln_destroy(troubled);
}

static void print_scores(const scores y) {
  for (int i = 0; i < ROWS * CLASSES; ++i)
    printf("%.9g%c", y[i], (i + 1) % CLASSES ? ' ' : '\n');
}

/// Gives each call the next rows of `x`.
static void *call_in_turn(void *results) {
  kiln_instance *instance = create(NULL);
  for (int call = 0; call < CALLS; ++call)
    CHECK_OK(learner_run(instance, ROWS, x + call * ROWS * WIDTH,
                         ((scores *)results)[call]));
  kiln_destroy(instance);
  return NULL;
}

static void repeat_on_threads(int count) {
  pthread_t threads[2];
  scores y[2][CALLS];
  for (int i = 0; i < count; ++i)
    CHECK(!pthread_create(&threads[i], NULL, call_in_turn, y[i]));
  for (int i = 0; i < count; ++i)
    pthread_join(threads[i], NULL);
  for (int call = 0; call < CALLS; ++call) {
    CHECK(are_same(y[0][call], y[count - 1][call]));
    print_scores(y[0][call]);
  }
}

static void use_own_stream(void) {
  enum { GPU = 1, INPUT_BYTES = sizeof(float) * ROWS * WIDTH };
  kiln_cu_context context;
  kiln_cu_stream stream;
  kiln_cu_pointer inputs, outputs;
  scores y[CALLS];
  CHECK(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, GPU));
  CHECK(!cuCtxPushCurrent_v2(context));
  CHECK(!cuStreamCreate(&stream, KILN_CU_STREAM_NON_BLOCKING));
  CHECK(!cuMemAlloc_v2(&inputs, CALLS * INPUT_BYTES));
  CHECK(!cuMemAlloc_v2(&outputs, sizeof y));

  kiln_options *options;
  CHECK_OK(kiln_options_create(&options));
  CHECK_OK(kiln_options_set_gpu(options, GPU));
  CHECK_OK(kiln_options_set_device_pointers(options, 1));
  CHECK_OK(kiln_options_set_stream(options, stream));
  kiln_instance *instance = create(options);
  kiln_options_destroy(options);

  CHECK(!cuMemcpyHtoDAsync_v2(inputs, x, CALLS * INPUT_BYTES, stream));
  for (int call = 0; call < CALLS; ++call)
    CHECK_OK(learner_run(instance, ROWS, (float *)(inputs + call * INPUT_BYTES),
                         (float *)(outputs + call * sizeof(scores))));
  CHECK(!cuMemcpyDtoHAsync_v2(y, outputs, sizeof y, stream));
  CHECK(!cuStreamSynchronize(stream));
  for (int call = 0; call < CALLS; ++call)
    print_scores(y[call]);

  kiln_destroy(instance);
  CHECK(!cuMemFree_v2(inputs) && !cuMemFree_v2(outputs));
  CHECK(!cuStreamDestroy_v2(stream) && !cuCtxPopCurrent_v2(&context));
  CHECK(!cuDevicePrimaryCtxRelease_v2(GPU));
}

int main(int argc, char **argv) {
  CHECK(argc == 2);
  for (int i = 0; i < CALLS * ROWS * WIDTH; ++i)
    x[i] = (float)(i * i % 13) / 13;
  if (!strcmp(argv[1], "create"))
    fail_to_create();
  else if (!strcmp(argv[1], "exhaust"))
    exhaust_memory();
  else if (!strcmp(argv[1], "check"))
    fail_a_check();
  else if (!strcmp(argv[1], "stream"))
    use_own_stream();
  else
    repeat_on_threads(strcmp(argv[1], "threads") ? 1 : 2);
  return 0;
}
