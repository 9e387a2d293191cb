//===- checkpoint.c - A second instance goes on from a checkpoint ---------===//

#include "check.h"
#include "learner.h"

enum { ROWS = 5, WIDTH = 32, CLASSES = 4 };

static float x[ROWS * WIDTH];
static const int64_t labels[ROWS] = {0, 3, 1, 2, 3};

static float train(kiln_instance *instance, int steps) {
  float loss = 0;
  while (steps--)
    CHECK_OK(learner_train_step(instance, ROWS, x, labels, &loss));
  return loss;
}

int main(int argc, char **argv) {
  CHECK(argc == 2);
  for (int i = 0; i < ROWS * WIDTH; ++i)
    x[i] = (float)(i * i % 13) / 13;
  kiln_instance *first, *second;
  CHECK_OK(kiln_create(&learner_model, NULL, &first));
  CHECK_OK(kiln_create(&learner_model, NULL, &second));

  float start = train(first, 1);
  CHECK_OK(kiln_set_learning_rate(first, 0.004F));
  CHECK(train(first, 6) < start);
  CHECK(train(second, 1) == start);
  CHECK_OK(kiln_save(first, argv[1]));
  CHECK_OK(kiln_load(second, argv[1]));
  CHECK(train(first, 3) == train(second, 3));
  int64_t steps = 0;
  CHECK_OK(kiln_read_variable(second, KILN_STEP, KILN_INT64, &steps, 1));
  CHECK(steps == 10);

  // With no last matrix, each row of the output is the last bias.
  static const float zeros[64 * CLASSES], bias[CLASSES] = {1, 2, 3, 4};
  CHECK_OK(kiln_write_variable(first, "w3", KILN_FLOAT32, zeros, 64 * CLASSES));
  CHECK_OK(kiln_write_variable(first, "b3", KILN_FLOAT32, bias, CLASSES));
  float y[CLASSES];
  CHECK_OK(learner_run(first, 1, x, y));
  for (int i = 0; i < CLASSES; ++i)
    CHECK(y[i] == bias[i]);
  kiln_destroy(first);
  kiln_destroy(second);
  return 0;
}
