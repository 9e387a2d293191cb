//===- two_models.c - Two objects in one program --------------------------===//
//
// Prints each model's output on a line. Compiled both as C99 and as C++.
//
//===----------------------------------------------------------------------===//

#include "check.h"
#include "encoder.h"
#include "mlp.h"

#include <string.h>

static void print(const float *values, int count) {
  for (int i = 0; i < count; ++i)
    printf("%.7f%c", values[i], i + 1 < count ? ' ' : '\n');
}

int main(void) {
  const int64_t ids[] = {5, 9, 2}, mask[] = {1, 1, 1}, types[] = {0, 0, 0};
  float x[32], scores[4], hidden[3 * 96];
  for (int i = 0; i < 32; ++i)
    x[i] = (float)i / 32;

  kiln_instance *mlp, *encoder;
  CHECK_OK(kiln_create(&mlp_model, NULL, &mlp));
  CHECK_OK(kiln_create(&encoder_model, NULL, &encoder));
  CHECK(mlp_run(encoder, 1, x, scores) == KILN_INVALID_ARGUMENT);
  CHECK(strstr(kiln_error(), "'mlp'") && strstr(kiln_error(), "'encoder'"));

  CHECK_OK(mlp_run(mlp, 1, x, scores));
  kiln_destroy(mlp);
  CHECK_OK(encoder_run(encoder, 1, 3, ids, mask, types, hidden));
  kiln_destroy(encoder);
  print(scores, 4);
  print(hidden, 3 * 96);
  return 0;
}
