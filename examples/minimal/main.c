//===- main.c - The least that a program needs ----------------------------===//
//
// For a model from float[batch, 32] to float[batch, 4]:
//
//   kiln compile mlp.onnx -o mlp.o
//   cc examples/minimal/main.c mlp.o -I. $(kiln config)
//
//===----------------------------------------------------------------------===//

#include "mlp.h"

#include <stdio.h>

int main(void) {
  float x[32], y[4];
  for (int i = 0; i < 32; ++i)
    x[i] = (float)i / 32;

  kiln_instance *model;
  if (kiln_create(&mlp_model, NULL, &model) != KILN_OK ||
      mlp_run(model, /*batch=*/1, x, y) != KILN_OK) {
    fprintf(stderr, "%s\n", kiln_error());
    return 1;
  }
  printf("%f %f %f %f\n", y[0], y[1], y[2], y[3]);
  kiln_destroy(model);
  return 0;
}
