//===- outputs_and_errors.c - Kept outputs and failed calls ---------------===//

#include "check.h"
#include "sentences.h"

#include <string.h>

static sentences text;
static float expected[TOKENS * WIDTH];

/// Checks that a call which keeps its output gives `expected`.
static void check_kept(kiln_instance *instance) {
  const void *data;
  const int64_t *shape;
  CHECK_OK(encode(instance, BATCH, SEQ, &text, NULL));
  CHECK_OK(kiln_output(instance, 0, &data, &shape));
  CHECK(shape[0] == BATCH && shape[1] == SEQ && shape[2] == WIDTH);
  CHECK(are_same(data, expected, TOKENS * WIDTH));
}

int main(void) {
  kiln_instance *instance;
  CHECK_OK(kiln_create(&encoder_model, NULL, &instance));
  int64_t dims[] = {7, 3}, shape[3];
  CHECK_OK(kiln_output_shape(instance, 0, dims, 0, shape));
  CHECK(shape[0] == 7 && shape[1] == 3 && shape[2] == WIDTH);

  fill(&text, 0);
  CHECK_OK(encode(instance, BATCH, SEQ, &text, expected));
  check_kept(instance);

  sentences bad = text;
  bad.ids[TOKENS - 1] = 12345;
  CHECK(encode(instance, BATCH, SEQ, &bad, NULL) == KILN_CHECK_FAILED);
  CHECK(strstr(kiln_error(), "node 'word_lookup': ") == kiln_error());
  CHECK(strstr(kiln_error(), "12345"));
  CHECK(kiln_output(instance, 0, NULL, NULL) != KILN_OK);
  check_kept(instance);

  // Sizes that are negative, that no memory holds, and that overflow.
  const int64_t huge = INT64_C(1) << 40;
  CHECK(encode(instance, -1, SEQ, &text, expected) == KILN_INVALID_ARGUMENT);
  CHECK(encode(instance, huge, 16, &text, expected) == KILN_OUT_OF_MEMORY);
  CHECK(encode(instance, huge, huge, &text, expected) == KILN_OUT_OF_MEMORY);
  CHECK(encode(NULL, BATCH, SEQ, &text, expected) == KILN_INVALID_ARGUMENT);
  CHECK(encoder_run(instance, 1, 1, text.ids, NULL, text.types, expected) ==
        KILN_INVALID_ARGUMENT);
  CHECK(strstr(kiln_error(), "'mask'"));

  CHECK_OK(encoder_run(instance, 0, SEQ, NULL, NULL, NULL, NULL));
  CHECK_OK(encoder_run(instance, BATCH, 0, NULL, NULL, NULL, NULL));
  check_kept(instance);
  kiln_destroy(instance);
  return 0;
}
