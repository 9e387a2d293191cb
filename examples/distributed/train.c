//===- train.c - Trains the demo's classifier on several ranks ------------===//
//
//   kiln compile examples/fashion/fashion.onnx -o classifier.o
//       --loss cross-entropy --output linear_1 --distributed
//   mpicc examples/distributed/train.c classifier.o -I.
//       -L$(kiln config --prefix)/lib -lkiln_mpi $(kiln config) -o train
//   mpirun -n 2 ./train build/demo/images build/demo/labels new.safetensors
//
// `./dev demo` leaves the two files of Fashion-MNIST in build/demo.
//
//===----------------------------------------------------------------------===//

#include "../fashion/idx.h"
#include "classifier.h"

#include <kiln/mpi.h>

enum { BATCH = 64, EPOCHS = 2 };

static unsigned char images[MAX_IMAGES][PIXELS], labels[MAX_IMAGES];

static void check(int status) {
  if (status != KILN_OK) {
    fprintf(stderr, "train: %s\n", kiln_error());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

/// Takes a step in which this rank has the pictures [first, end), and returns
/// the loss of the whole batch.
static float take_step(kiln_instance *model, int first, int end) {
  static float pixels[BATCH][PIXELS];
  int64_t classes[BATCH] = {0};
  for (int i = 0; i < end - first; ++i) {
    for (int j = 0; j < PIXELS; ++j)
      pixels[i][j] = (float)images[first + i][j] / 255;
    classes[i] = labels[first + i];
  }
  float loss = 0;
  check(classifier_train_step(model, end - first, pixels[0], classes, &loss));
  return loss;
}

int main(int argc, char **argv) {
  if (argc != 4) {
    fputs("usage: train IMAGES LABELS WEIGHTS.safetensors\n", stderr);
    return 2;
  }
  int rank = 0, ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int count = read_pictures(argv[1], argv[2], images, labels);

  kiln_instance *model = NULL;
  check(kiln_create(&classifier_model, NULL, &model));
  check(kiln_mpi_attach(model, MPI_COMM_WORLD));
  for (int epoch = 1; epoch <= EPOCHS; ++epoch) {
    double sum = 0;
    for (int first = 0; first < count; first += BATCH) {
      int rows = count - first < BATCH ? count - first : BATCH;
      sum += (double)rows * take_step(model, first + rows * rank / ranks,
                                      first + rows * (rank + 1) / ranks);
    }
    if (rank == 0)
      printf("epoch %d: loss %.6f\n", epoch, sum / count);
  }
  if (rank == 0)
    check(kiln_save_weights(model, argv[3]));
  kiln_destroy(model);
  MPI_Finalize();
  return 0;
}
