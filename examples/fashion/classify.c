//===- classify.c - Classifies pictures of clothes ------------------------===//
//
// `./dev demo` builds and runs this. fashion.h and fashion.o come from
//
//   kiln compile examples/fashion/fashion.onnx -o fashion.o
//
// The arguments are the images and labels of Fashion-MNIST (Zalando Research,
// MIT licence) as uncompressed IDX files.
//
//===----------------------------------------------------------------------===//

#define _POSIX_C_SOURCE 200809L

#include "fashion.h"
#include "idx.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SHOWN_ROWS = 2, SHOWN_COLUMNS = 3 };

static const char *const class_names[CLASSES] = {
    "T-shirt", "trousers", "pullover", "dress", "coat",
    "sandal",  "shirt",    "sneaker",  "bag",   "ankle boot"};

static unsigned char images[MAX_IMAGES][PIXELS], labels[MAX_IMAGES];
static float probabilities[MAX_IMAGES][CLASSES];

static void check(int status) {
  if (status != KILN_OK) {
    fprintf(stderr, "classify: %s\n", kiln_error());
    exit(1);
  }
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/// Draws the images [first, end) side by side, each above its prediction.
static void show(int first, int end) {
  static const char shades[] = " .:-=+*#%@";
  // The outer columns are nearly blank, and without them three images fit.
  enum { MARGIN = 1, WIDTH = SIDE - 2 * MARGIN };
  for (int y = 0; y < SIDE; y += 2) {
    for (int i = first; i < end; ++i) {
      for (int x = MARGIN; x < SIDE - MARGIN; ++x) {
        int sum = images[i][y * SIDE + x] + images[i][(y + 1) * SIDE + x];
        putchar(shades[sum * 10 / 511]);
      }
      putchar(i + 1 < end ? ' ' : '\n');
    }
  }
  for (int i = first; i < end; ++i) {
    int best = find_best(probabilities[i]);
    char caption[WIDTH + 1];
    snprintf(caption, sizeof caption, "%s %.0f%% (%s)", class_names[best],
             100 * probabilities[i][best],
             best == labels[i] ? "right" : "wrong");
    printf("%-*s%s", WIDTH, caption, i + 1 < end ? " " : "\n\n");
  }
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: classify IMAGES LABELS\n");
    return 2;
  }
  int count = read_pictures(argv[1], argv[2], images, labels);

  kiln_instance *model;
  check(kiln_create(&fashion_model, NULL, &model));
  double seconds = 0;
  int correct = 0;
  for (int i = 0; i < count; ++i) {
    float pixels[PIXELS];
    for (int j = 0; j < PIXELS; ++j)
      pixels[j] = (float)images[i][j] / 255;
    double start = now();
    check(fashion_run(model, /*batch=*/1, pixels, probabilities[i]));
    seconds += now() - start;
    correct += find_best(probabilities[i]) == labels[i];
  }
  kiln_destroy(model);

  for (int row = 0; row < SHOWN_ROWS; ++row)
    if ((row + 1) * SHOWN_COLUMNS <= count)
      show(row * SHOWN_COLUMNS, (row + 1) * SHOWN_COLUMNS);
  printf("%d of %d test images right (%.1f%%), %.1f microseconds per call\n",
         correct, count, 100.0 * correct / count, 1e6 * seconds / count);
  return 0;
}
