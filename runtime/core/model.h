//===- model.h - Reading a compiled model's tables ------------------------===//

#ifndef KILN_RUNTIME_CORE_MODEL_H
#define KILN_RUNTIME_CORE_MODEL_H

#include "kiln/abi.h"

#include <stdbool.h>
#include <stddef.h>

/// Checks that `model` is a model whose tables this runtime can read.
int kiln_check_model(const struct kiln_model *model);

/// What `model` needs of GPUs, or null if it runs on the CPU alone.
static inline const kiln_abi_gpu *
kiln_model_gpu(const struct kiln_model *model) {
  return model->abi_version >= 2 ? model->gpu : NULL;
}

/// Whether `index` is below `count`. If not, sets an error about a `noun`.
bool kiln_check_index(const char *noun, int64_t index, int64_t count);

/// The bytes of `tensor` with `shape`, or a number just above KILN_MAX_BYTES if
/// they are more than that.
int64_t kiln_tensor_bytes(const kiln_abi_tensor *tensor, const int64_t *shape);

#endif // KILN_RUNTIME_CORE_MODEL_H
