//===- idx.h - The pictures and classes of Fashion-MNIST ------------------===//

#ifndef KILN_EXAMPLES_FASHION_IDX_H
#define KILN_EXAMPLES_FASHION_IDX_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 28, PIXELS = SIDE * SIDE, CLASSES = 10, MAX_IMAGES = 10000 };

/// Reads up to MAX_IMAGES items from an IDX file of bytes with `rank` axes, and
/// returns how many there were.
static inline int read_idx(const char *path, int rank, void *items,
                           size_t item_size) {
  FILE *file = fopen(path, "rb");
  if (!file) {
    perror(path);
    exit(1);
  }
  unsigned char header[16], magic[] = {0, 0, 8, rank};
  size_t count = 0;
  if (fread(header, 4 + 4 * rank, 1, file) && memcmp(header, magic, 4) == 0)
    count = fread(items, item_size, MAX_IMAGES, file);
  fclose(file);
  if (count == 0) {
    fprintf(stderr, "%s: not an IDX file of bytes with %d axes\n", path, rank);
    exit(1);
  }
  return (int)count;
}

/// Reads pictures and as many labels, and returns how many that is.
static inline int read_pictures(const char *images_path,
                                const char *labels_path, void *images,
                                void *labels) {
  int count = read_idx(images_path, 3, images, PIXELS);
  if (read_idx(labels_path, 1, labels, 1) != count) {
    fprintf(stderr, "%s: there is not one label for each image\n", labels_path);
    exit(1);
  }
  return count;
}

/// The class with the highest score.
static inline int find_best(const float scores[CLASSES]) {
  int best = 0;
  for (int i = 1; i < CLASSES; ++i)
    if (scores[i] > scores[best])
      best = i;
  return best;
}

#endif // KILN_EXAMPLES_FASHION_IDX_H
