//===- finetune.c - Teaches a trained classifier something new ------------===//
//
// The demo's classifier has only seen upright pictures. This fine-tunes it on
// pictures that are upside down, and saves the new weights.
//
//   kiln compile examples/fashion/fashion.onnx -o tuner.o
//       --loss cross-entropy --output linear_1
//   cc examples/finetune/finetune.c tuner.o -I. $(kiln config) -o finetune
//   ./finetune build/demo/images build/demo/labels tuned.safetensors
//
// Cross-entropy takes logits, and linear_1 is the tensor before the softmax.
// `./dev demo` leaves the two files of Fashion-MNIST in build/demo.
//
//===----------------------------------------------------------------------===//

#include "../fashion/idx.h"
#include "tuner.h"

enum { BATCH = 32, EPOCHS = 3 };

static unsigned char images[MAX_IMAGES][PIXELS], labels[MAX_IMAGES];

typedef struct batch {
  int size;
  float pixels[BATCH][PIXELS];
  int64_t classes[BATCH];
} batch;

static void check(int status) {
  if (status != KILN_OK) {
    fprintf(stderr, "finetune: %s\n", kiln_error());
    exit(1);
  }
}

/// Takes up to BATCH of the pictures [first, end), turned upside down.
static const batch *take(int first, int end) {
  static batch taken;
  taken.size = end - first < BATCH ? end - first : BATCH;
  for (int i = 0; i < taken.size; ++i) {
    for (int j = 0; j < PIXELS; ++j)
      taken.pixels[i][j] = (float)images[first + i][PIXELS - 1 - j] / 255;
    taken.classes[i] = labels[first + i];
  }
  return &taken;
}

/// The percentage of the pictures [first, end) that the model gets right.
static double score(kiln_instance *model, int first, int end) {
  int correct = 0;
  for (int next = first; next < end; next += BATCH) {
    const batch *rows = take(next, end);
    float logits[BATCH][CLASSES];
    check(tuner_run(model, rows->size, rows->pixels[0], logits[0]));
    for (int i = 0; i < rows->size; ++i)
      correct += find_best(logits[i]) == rows->classes[i];
  }
  return 100.0 * correct / (end - first);
}

int main(int argc, char **argv) {
  if (argc != 4) {
    fprintf(stderr, "usage: finetune IMAGES LABELS OUTPUT.safetensors\n");
    return 2;
  }
  int count = read_pictures(argv[1], argv[2], images, labels);
  int split = count * 4 / 5; // The rest are held out.

  kiln_instance *model;
  check(kiln_create(&tuner_model, NULL, &model));
  printf("before: %.1f%% right\n", score(model, split, count));
  for (int epoch = 1; epoch <= EPOCHS; ++epoch) {
    check(kiln_set_learning_rate(model, 2e-3F / (float)epoch));
    float loss = 0;
    for (int next = 0; next < split; next += BATCH) {
      const batch *rows = take(next, split);
      check(tuner_train_step(model, rows->size, rows->pixels[0], rows->classes,
                             &loss));
    }
    printf("epoch %d: last loss %.3f, %.1f%% right\n", epoch, loss,
           score(model, split, count));
  }
  check(kiln_save_weights(model, argv[3]));
  kiln_destroy(model);
  return 0;
}
