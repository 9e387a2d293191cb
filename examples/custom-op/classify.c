// Says which circle each of three points is on, with the trained network.

#include "circles.h"

#include <stdio.h>

int main(void) {
  const float points[3][2] = {{0, -1}, {-2, 0}, {1.8F, 2.4F}};
  float logits[3][3];
  kiln_instance *model;
  if (kiln_create(&circles_model, NULL, &model) != KILN_OK ||
      circles_run(model, 3, *points, *logits) != KILN_OK) {
    fprintf(stderr, "%s\n", kiln_error());
    return 1;
  }
  for (int i = 0; i < 3; ++i) {
    int best = 0;
    for (int circle = 1; circle < 3; ++circle)
      if (logits[i][circle] > logits[i][best])
        best = circle;
    printf("(%g, %g) is on circle %d\n", points[i][0], points[i][1], best + 1);
  }
  kiln_destroy(model);
  return 0;
}
