//===- huge_sizes.c - Calls with sizes that no input has to hold ----------===//
//
// Each line of input is an entry, the values of its two scalar inputs, and its
// dimensions. The other inputs are empty. Each line of output is the status,
// and the first number of the result or else the error.
//
//===----------------------------------------------------------------------===//

#include "check.h"

#include <kiln/runtime.h>

#include <string.h>
#include <unistd.h>

enum { NUMBERS = 7 };
extern const kiln_model huge_model;

int main(void) {
  kiln_instance *instance = NULL;
  CHECK_OK(kiln_create(&huge_model, NULL, &instance));
  for (char line[256]; fgets(line, sizeof line, stdin);) {
    char *next = strchr(line, ' ');
    CHECK(next);
    *next++ = '\0';
    int64_t numbers[NUMBERS];
    for (int i = 0; i < NUMBERS; ++i)
      numbers[i] = strtoll(next, &next, 10);
    const void *inputs[] = {&numbers[0], &numbers[1], NULL, NULL, NULL};
    int entry = kiln_find_entry(&huge_model, line);
    alarm(60); // Turns an endless loop into a failure.
    int status = kiln_call(instance, entry, numbers + 2, inputs, NULL);
    if (status != KILN_OK) {
      printf("%d %s\n", status, kiln_error());
    } else {
      const void *data = NULL;
      const int64_t *shape = NULL;
      CHECK_OK(kiln_output(instance, 0, &data, &shape));
      int rank = kiln_tensor_rank(kiln_output_info(&huge_model, entry, 0));
      printf("0 %.0f\n", rank ? (double)shape[rank - 1] : *(const float *)data);
    }
    fflush(stdout);
  }
  kiln_destroy(instance);
  return 0;
}
