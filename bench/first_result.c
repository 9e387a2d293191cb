//===- first_result.c - From a process's start to its first result --------===//
//
// Calls a model that was compiled with --name timed and has one input of floats
// and fixed shapes. Then it prints a line, and after that /proc/self/status.
//
//===----------------------------------------------------------------------===//

#include <kiln/runtime.h>

#include <stdio.h>
#include <stdlib.h>

extern const kiln_model timed_model;

int main(void) {
  const kiln_tensor_info *input = kiln_input_info(&timed_model, 0, 0);
  int64_t count = 1;
  for (int axis = 0; axis < kiln_tensor_rank(input); ++axis)
    count *= kiln_tensor_size(input, axis);
  float *values = malloc(count * sizeof *values);
  for (int64_t i = 0; values && i < count; ++i)
    values[i] = (float)(i % 255) / 255;

  kiln_instance *instance = NULL;
  const void *inputs[] = {values}, *result = NULL;
  if (kiln_create(&timed_model, NULL, &instance) != KILN_OK ||
      kiln_call(instance, 0, NULL, inputs, NULL) != KILN_OK ||
      kiln_output(instance, 0, &result, NULL) != KILN_OK) {
    fprintf(stderr, "%s\n", kiln_error());
    return 1;
  }
  printf("%g\n", *(const float *)result);
  fflush(stdout);

  FILE *status = fopen("/proc/self/status", "r");
  for (int letter; status && (letter = fgetc(status)) != EOF;)
    putchar(letter);
  kiln_destroy(instance);
  free(values);
  return 0;
}
