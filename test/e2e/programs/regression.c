//===- regression.c - Trains a TensorFlow graph through its entries -------===//
//
// Prints the first and last loss, and the prediction for (1, 10, 100).
//
//===----------------------------------------------------------------------===//

#include "regression.h"

#include "check.h"

enum { MOST_ROWS = 16, FEATURES = 3, STEPS = 300 };

static float draw(void) {
  static uint32_t state = 1;
  state = state * 1664525 + 1013904223;
  return (float)(state >> 8) / (1 << 23) - 1;
}

int main(void) {
  kiln_instance *model;
  CHECK_OK(kiln_create(&regression_model, NULL, &model));
  CHECK_OK(regression_initialize(model));
  for (int step = 0; step < STEPS; ++step) {
    int rows = MOST_ROWS - step % 5;
    float x[MOST_ROWS][FEATURES], target[MOST_ROWS], loss;
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < FEATURES; ++j)
        x[i][j] = draw();
      target[i] = 3 * x[i][0] - 2 * x[i][1] + 0.5f * x[i][2] + 1;
    }
    CHECK_OK(regression_train(model, rows, *x, target, &loss));
    if (step == 0 || step == STEPS - 1)
      printf("%g\n", loss);
  }
  float point[FEATURES] = {1, 10, 100}, y;
  CHECK_OK(regression_predict(model, 1, point, &y));
  printf("%g\n", y);
  kiln_destroy(model);
  return 0;
}
