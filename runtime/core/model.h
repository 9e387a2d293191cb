//===- model.h - Reading a compiled model's tables ------------------------===//

#ifndef KILN_RUNTIME_CORE_MODEL_H
#define KILN_RUNTIME_CORE_MODEL_H

#include "kiln/abi.h"

#include <stdbool.h>

/// Checks that `model` is a model whose tables this runtime can read.
int kiln_check_model(const struct kiln_model *model);

/// Whether `index` is below `count`. If not, sets an error about a `noun`.
bool kiln_check_index(const char *noun, int64_t index, int64_t count);

#endif // KILN_RUNTIME_CORE_MODEL_H
