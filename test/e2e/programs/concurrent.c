//===- concurrent.c - Instances on four threads at once -------------------===//

#define _POSIX_C_SOURCE 200809L

#include "check.h"
#include "sentences.h"

#include <pthread.h>
#include <string.h>

enum { CALLERS = 4, INSTANCES = 5, CALLS = 10 };

static struct caller {
  pthread_t thread;
  sentences text;
  float expected[TOKENS * WIDTH], actual[TOKENS * WIDTH];
} callers[CALLERS];

static pthread_barrier_t start;

static void *call_repeatedly(void *argument) {
  struct caller *caller = argument;
  sentences bad = caller->text;
  bad.ids[0] = 12340 + (caller - callers);
  char bad_id[24];
  snprintf(bad_id, sizeof bad_id, "%d", (int)bad.ids[0]);

  pthread_barrier_wait(&start);
  for (int i = 0; i < INSTANCES; ++i) {
    kiln_instance *instance;
    CHECK_OK(kiln_create(&encoder_model, NULL, &instance));
    CHECK(encode(instance, BATCH, SEQ, &bad, NULL) == KILN_CHECK_FAILED);
    for (int call = 0; call < CALLS; ++call) {
      memset(caller->actual, 0, sizeof caller->actual);
      CHECK_OK(encode(instance, BATCH, SEQ, &caller->text, caller->actual));
      CHECK(are_same(caller->actual, caller->expected, TOKENS * WIDTH));
    }
    // No other thread's failure has replaced this one's.
    CHECK(strstr(kiln_error(), bad_id));
    kiln_destroy(instance);
  }
  return NULL;
}

int main(void) {
  kiln_instance *instance;
  CHECK_OK(kiln_create(&encoder_model, NULL, &instance));
  for (int i = 0; i < CALLERS; ++i) {
    fill(&callers[i].text, i);
    CHECK_OK(
        encode(instance, BATCH, SEQ, &callers[i].text, callers[i].expected));
  }
  kiln_destroy(instance);

  pthread_barrier_init(&start, NULL, CALLERS);
  for (int i = 0; i < CALLERS; ++i)
    CHECK(!pthread_create(&callers[i].thread, NULL, call_repeatedly,
                          &callers[i]));
  for (int i = 0; i < CALLERS; ++i)
    pthread_join(callers[i].thread, NULL);
  return 0;
}
