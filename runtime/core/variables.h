//===- variables.h - The memory of an instance's variables ----------------===//

#ifndef KILN_RUNTIME_CORE_VARIABLES_H
#define KILN_RUNTIME_CORE_VARIABLES_H

#include "buffer.h"
#include "kiln/abi.h"
#include "kiln/runtime.h"

/// One block that starts with the table of addresses. All zeros is no
/// variables.
typedef struct kiln_variables {
  kiln_buffer block;
  void **data;
} kiln_variables;

/// The bytes of a variable, whose shape is constant.
int64_t kiln_variable_bytes(const kiln_abi_variable *variable);

/// The GPU that variable `index` lives on, or KILN_ABI_HOST.
int64_t kiln_variable_device(const struct kiln_model *model, int64_t index);

/// Allocates the table and the variables of `model` that live on the host, and
/// gives them their first values. Returns a status.
int kiln_variables_init(kiln_variables *variables,
                        const struct kiln_model *model);

/// Copy all of variable `index`, wherever it lives. They return a status.
int kiln_get_variable(kiln_instance *instance, int64_t index, void *data);
int kiln_set_variable(kiln_instance *instance, int64_t index, const void *data);

#endif // KILN_RUNTIME_CORE_VARIABLES_H
