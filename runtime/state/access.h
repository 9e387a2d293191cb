//===- access.h - Finding variables, and their flags ----------------------===//

#ifndef KILN_RUNTIME_STATE_ACCESS_H
#define KILN_RUNTIME_STATE_ACCESS_H

#include "kiln/abi.h"
#include "kiln/runtime.h"

/// The index of the variable `name` in a model that is known to be valid, or
/// -1. Sets no error.
int64_t kiln_look_up_variable(const struct kiln_model *model, const char *name);

/// The weight that the flag `name` is for, or null for any other name. See
/// KILN_ABI_INITIALIZED_PREFIX.
const char *kiln_flagged_weight(const char *name);

/// The same for a variable, which is null unless that is a flag.
const char *kiln_flag_of(const kiln_abi_variable *variable);

/// Set and test variable `index`, if it is a flag. They return a status.
int kiln_set_flag(kiln_instance *instance, int64_t index);
int kiln_check_flag(kiln_instance *instance, int64_t index);

#endif // KILN_RUNTIME_STATE_ACCESS_H
