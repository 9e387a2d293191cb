//===- access.h - Finding a model's variables -----------------------------===//

#ifndef KILN_RUNTIME_STATE_ACCESS_H
#define KILN_RUNTIME_STATE_ACCESS_H

#include "kiln/abi.h"

/// The index of the variable `name` in a model that is known to be valid, or
/// -1. Sets no error.
int64_t kiln_look_up_variable(const struct kiln_model *model, const char *name);

#endif // KILN_RUNTIME_STATE_ACCESS_H
