//===- model.h - Reading a compiled model's tables ------------------------===//

#ifndef KILN_RUNTIME_CORE_MODEL_H
#define KILN_RUNTIME_CORE_MODEL_H

#include "kiln/abi.h"

#include <stdbool.h>

/// Checks that `model` is a model whose tables this runtime can read.
int kiln_check_model(const struct kiln_model *model);

/// Whether `index` is below `count`. If not, sets an error about a `noun`.
bool kiln_check_index(const char *noun, int64_t index, int64_t count);

/// The bytes of `tensor` with `shape`, or a number just above KILN_MAX_BYTES if
/// they are more than that.
int64_t kiln_tensor_bytes(const kiln_abi_tensor *tensor, const int64_t *shape);

#endif // KILN_RUNTIME_CORE_MODEL_H
