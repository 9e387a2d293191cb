//===- weights.h - The weights file that a model's instances share --------===//

#ifndef KILN_RUNTIME_WEIGHTS_WEIGHTS_H
#define KILN_RUNTIME_WEIGHTS_WEIGHTS_H

#include "kiln/abi.h"

typedef struct kiln_weights {
  struct kiln_weights *next;
  int64_t user_count;
  char *data;
  /// A copy of the model whose variables and GPU constants point into `data`,
  /// so that the rest of the runtime need not know of the file.
  struct kiln_model model;
  kiln_abi_gpu gpu;
} kiln_weights;

/// Sets `*weights` to the mapped file of `model`, or to null if it has none.
/// `path` is the one that the options give, or null. Returns a status.
int kiln_weights_acquire(const struct kiln_model *model, const char *path,
                         kiln_weights **weights);

/// The last user unmaps the file. `weights` may be null.
void kiln_weights_release(kiln_weights *weights);

#endif // KILN_RUNTIME_WEIGHTS_WEIGHTS_H
