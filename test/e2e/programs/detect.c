//===- detect.c - An output whose size depends on data --------------------===//

#include "check.h"
#include "detector.h"

enum { COUNT = 600 };

static float boxes[COUNT][4], scores[COUNT];

/// Checks that the boxes with scores above `least` give `count` detections.
static void check_found(kiln_instance *instance, float least, int64_t count) {
  const void *data;
  const int64_t *shape;
  CHECK_OK(detector_run(instance, COUNT, boxes[0], scores, &least, NULL));
  CHECK_OK(kiln_output(instance, 0, &data, &shape));
  CHECK(shape[0] == 1 && shape[1] == count && shape[2] == 4);
  for (int64_t i = 0; i < count; ++i)
    CHECK(((const float *)data)[4 * i] == boxes[COUNT - 1 - 2 * i][0]);
}

int main(void) {
  // In each pair of boxes, the second has the better score and hides the first.
  for (int i = 0; i < COUNT; ++i) {
    boxes[i][0] = (float)(10 * (i - i % 2) + i % 2);
    boxes[i][2] = boxes[i][0] + 10;
    boxes[i][3] = 10;
    scores[i] = (float)i;
  }
  kiln_instance *instance;
  CHECK_OK(kiln_create(&detector_model, NULL, &instance));
  int64_t dims[] = {COUNT}, shape[3];
  CHECK_OK(kiln_output_shape(instance, 0, dims, 0, shape));
  CHECK(shape[1] == -1 && shape[2] == 4);

  check_found(instance, COUNT - 7, 3);
  check_found(instance, -1, COUNT / 2);
  check_found(instance, COUNT, 0);
  float least = 0, found[4];
  CHECK(detector_run(instance, COUNT, boxes[0], scores, &least, found) ==
        KILN_INVALID_ARGUMENT);
  check_found(instance, COUNT - 2, 1);
  kiln_destroy(instance);
  return 0;
}
