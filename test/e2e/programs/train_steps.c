//===- train_steps.c - A few steps of training ----------------------------===//
//
// usage: train_steps ROWS LABELS
//
// Trains on the rows in two raw files, and prints each loss.
//
//===----------------------------------------------------------------------===//

#include "check.h"
#include "learner.h"

enum { ROWS = 13, WIDTH = 32, STEPS = 3 };

static void read_file(const char *path, void *data, size_t bytes) {
  FILE *file = fopen(path, "rb");
  CHECK(file && fread(data, 1, bytes, file) == bytes);
  fclose(file);
}

int main(int argc, char **argv) {
  static float x[ROWS * WIDTH];
  static int64_t labels[ROWS];
  CHECK(argc == 3);
  read_file(argv[1], x, sizeof x);
  read_file(argv[2], labels, sizeof labels);
  kiln_instance *instance;
  CHECK_OK(kiln_create(&learner_model, NULL, &instance));
  for (int step = 0; step < STEPS; ++step) {
    float loss;
    CHECK_OK(learner_train_step(instance, ROWS, x, labels, &loss));
    printf("%.9g\n", loss);
  }
  kiln_destroy(instance);
  return 0;
}
