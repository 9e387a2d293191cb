//===- access.h - Finding and copying variables ---------------------------===//

#ifndef KILN_RUNTIME_STATE_ACCESS_H
#define KILN_RUNTIME_STATE_ACCESS_H

#include "kiln/abi.h"
#include "kiln/runtime.h"

/// The index of the variable `name` in a model that is known to be valid, or
/// -1. Sets no error.
int64_t kiln_look_up_variable(const struct kiln_model *model, const char *name);

/// Copy all of variable `index`, wherever it lives. They return a status.
int kiln_get_variable(kiln_instance *instance, int64_t index, void *data);
int kiln_set_variable(kiln_instance *instance, int64_t index, const void *data);

#endif // KILN_RUNTIME_STATE_ACCESS_H
