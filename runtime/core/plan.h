//===- plan.h - The sizes that follow from an entry's dimensions ----------===//

#ifndef KILN_RUNTIME_CORE_PLAN_H
#define KILN_RUNTIME_CORE_PLAN_H

#include "kiln/abi.h"

#include <stdbool.h>

/// The sizes of a call, remembered so that a repeated call need not work them
/// out again. Tensors are numbered inputs first, then outputs.
typedef struct kiln_plan {
  const kiln_abi_entry *entry;
  bool is_valid;
  int64_t *dims;
  int64_t *sizes;        ///< As the entry's `plan` function writes them.
  int64_t *shape_starts; ///< Where each tensor's shape is in `sizes`.
  int64_t *bytes;        ///< Of each tensor.
} kiln_plan;

/// Returns false if there is no memory.
bool kiln_plan_init(kiln_plan *plan, const kiln_abi_entry *entry);
void kiln_plan_free(kiln_plan *plan);

/// Checks `dims` and makes the plan theirs. Returns a status.
int kiln_plan_update(kiln_plan *plan, kiln_abi_context *context,
                     const int64_t *dims);

static inline int64_t kiln_plan_workspace(const kiln_plan *plan) {
  return plan->sizes[0];
}

static inline const int64_t *kiln_plan_shape(const kiln_plan *plan,
                                             int64_t tensor) {
  return plan->sizes + plan->shape_starts[tensor];
}

static inline const kiln_abi_tensor *kiln_plan_tensor(const kiln_plan *plan,
                                                      int64_t tensor) {
  const kiln_abi_entry *entry = plan->entry;
  return tensor < entry->input_count
             ? entry->inputs[tensor]
             : entry->outputs[tensor - entry->input_count];
}

#endif // KILN_RUNTIME_CORE_PLAN_H
