//===- call_once.c - Calls a model with one input and one output ----------===//
//
// Both have fixed sizes, and are raw bytes on the standard streams.
//
//===----------------------------------------------------------------------===//

#include <kiln/runtime.h>

#include <stdio.h>

extern const kiln_model large_model;

static size_t count_bytes(const kiln_tensor_info *tensor) {
  size_t bytes = kiln_type_size(kiln_tensor_type(tensor));
  for (int axis = 0; axis < kiln_tensor_rank(tensor); ++axis)
    bytes *= kiln_tensor_size(tensor, axis);
  return bytes;
}

int main(void) {
  static int64_t input[1 << 17];
  const void *inputs[] = {input}, *output = NULL;
  size_t bytes = count_bytes(kiln_input_info(&large_model, 0, 0));
  if (fread(input, 1, sizeof input, stdin) != bytes)
    return 2;
  kiln_instance *instance = NULL;
  if (kiln_create(&large_model, NULL, &instance) != KILN_OK ||
      kiln_call(instance, 0, NULL, inputs, NULL) != KILN_OK ||
      kiln_output(instance, 0, &output, NULL) != KILN_OK) {
    fprintf(stderr, "%s\n", kiln_error());
    return 1;
  }
  fwrite(output, 1, count_bytes(kiln_output_info(&large_model, 0, 0)), stdout);
  kiln_destroy(instance);
  return 0;
}
