//===- regression.c - Trains a TensorFlow graph through its entries -------===//
//
// Prints the first and last loss, and the prediction for (1, 10, 100).
//
//===----------------------------------------------------------------------===//

#include "regression.h"

#include "check.h"

enum { kMostRows = 16, kFeatures = 3, kSteps = 300 };

static float draw(void) {
  static uint32_t state = 1;
  state = state * 1664525 + 1013904223;
  return (float)(state >> 8) / (1 << 23) - 1;
}

int main(void) {
  kiln_instance *model;
  CHECK_OK(kiln_create(&regression_model, NULL, &model));
  CHECK_OK(regression_initialize(model));
  for (int step = 0; step < kSteps; ++step) {
    int rows = kMostRows - step % 5;
    float x[kMostRows][kFeatures], target[kMostRows], loss;
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < kFeatures; ++j)
        x[i][j] = draw();
      target[i] = 3 * x[i][0] - 2 * x[i][1] + 0.5f * x[i][2] + 1;
    }
    CHECK_OK(regression_train(model, rows, *x, target, &loss));
    if (step == 0 || step == kSteps - 1)
      printf("%g\n", loss);
  }
  float point[kFeatures] = {1, 10, 100}, y;
  CHECK_OK(regression_predict(model, 1, point, &y));
  printf("%g\n", y);
  kiln_destroy(model);
  return 0;
}
