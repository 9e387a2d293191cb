//===- profile.c - A program profiles its own calls -----------------------===//

#include "check.h"
#include "mlp.h"

#include <string.h>

enum { MAX_ROWS = 7 };

static void call(kiln_instance *instance, int64_t rows) {
  static float x[MAX_ROWS * 32], y[MAX_ROWS * 4];
  CHECK_OK(mlp_run(instance, rows, x, y));
}

int main(int argc, char **argv) {
  CHECK(argc == 2);
  kiln_instance *instance;
  const kiln_kernel_profile *kernel;
  CHECK_OK(kiln_create(&mlp_model, NULL, &instance));
  call(instance, 1);
  CHECK(kiln_profile_stop(instance) == KILN_INVALID_ARGUMENT);
  CHECK(kiln_profile_kernel(instance, 0, &kernel) == KILN_INVALID_ARGUMENT);
  CHECK(kiln_profile_save_trace(instance, argv[1]) == KILN_INVALID_ARGUMENT);
  CHECK(strstr(kiln_error(), "kiln_profile_start"));
  CHECK(kiln_profile_start(NULL, 0) == KILN_INVALID_ARGUMENT);
  CHECK_OK(kiln_profile_start(instance, 0));
  call(instance, 2);

  // Only the two calls between the next start and the stop count.
  CHECK_OK(kiln_profile_start(instance, 4));
  call(instance, 3);
  CHECK(kiln_profile_start(instance, -1) == KILN_INVALID_ARGUMENT);
  CHECK(kiln_profile_start(instance, INT64_MAX) == KILN_INVALID_ARGUMENT);
  call(instance, MAX_ROWS);
  CHECK_OK(kiln_profile_stop(instance));
  call(instance, 5);

  for (int64_t i = 0;; ++i) {
    CHECK_OK(kiln_profile_kernel(instance, i, &kernel));
    if (!kernel)
      break;
    printf("%s %s %d %.0f %.0f\n", kernel->entry, kernel->shape,
           (int)kernel->runs, kernel->flops, kernel->bytes);
  }
  CHECK(kiln_profile_kernel(instance, -1, &kernel) == KILN_INVALID_ARGUMENT);
  CHECK(kiln_profile_kernel(instance, 0, NULL) == KILN_INVALID_ARGUMENT);
  CHECK(kiln_profile_save_trace(instance, ".") == KILN_IO_ERROR);
  CHECK_OK(kiln_profile_save_trace(instance, argv[1]));
  kiln_destroy(instance);
  return 0;
}
