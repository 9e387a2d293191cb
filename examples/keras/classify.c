//===- classify.c - A Keras model in a C program --------------------------===//
//
// Says which of three rings, of radius 1, 2 and 3, some points lie on:
//
//   python examples/keras/export.py rings
//   kiln compile rings -o rings.o
//   cc examples/keras/classify.c rings.o -I. $(kiln config)
//
//===----------------------------------------------------------------------===//

#include "rings.h"

#include <stdio.h>

enum { POINTS = 4, RINGS = 3 };

int main(void) {
  const float points[POINTS][2] = {
      {0, 1}, {-2, 0}, {2.1f, -2.1f}, {1.4f, 1.4f}};
  float logits[POINTS][RINGS];

  kiln_instance *model;
  if (kiln_create(&rings_model, NULL, &model) != KILN_OK ||
      rings_run(model, /*batch=*/POINTS, *points, *logits) != KILN_OK) {
    fprintf(stderr, "%s\n", kiln_error());
    return 1;
  }
  for (int i = 0; i < POINTS; ++i) {
    int best = 0;
    for (int ring = 1; ring < RINGS; ++ring)
      if (logits[i][ring] > logits[i][best])
        best = ring;
    printf("(%g, %g) is on ring %d\n", points[i][0], points[i][1], best + 1);
  }
  kiln_destroy(model);
  return 0;
}
