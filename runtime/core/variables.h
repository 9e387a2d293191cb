//===- variables.h - The memory of an instance's variables ----------------===//

#ifndef KILN_RUNTIME_CORE_VARIABLES_H
#define KILN_RUNTIME_CORE_VARIABLES_H

#include "buffer.h"
#include "kiln/abi.h"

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

#endif // KILN_RUNTIME_CORE_VARIABLES_H
