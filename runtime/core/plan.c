//===- plan.c - The sizes that follow from an entry's dimensions ----------===//

#include "plan.h"

#include "buffer.h"
#include "error.h"
#include "kiln/runtime.h"
#include "model.h"

#include <inttypes.h>
#include <stdlib.h>

static int64_t count_tensors(const kiln_plan *plan) {
  return plan->entry->input_count + plan->entry->output_count;
}

bool kiln_plan_init(kiln_plan *plan, const kiln_abi_entry *entry) {
  *plan = (kiln_plan){.entry = entry};
  int64_t tensors = count_tensors(plan);
  int64_t sizes = 1;
  for (int64_t i = 0; i < tensors; ++i)
    sizes += kiln_plan_tensor(plan, i)->rank;

  // The four arrays are one block.
  plan->dims = calloc(entry->dim_count + sizes + 2 * tensors, sizeof(int64_t));
  if (!plan->dims)
    return false;
  plan->sizes = plan->dims + entry->dim_count;
  plan->shape_starts = plan->sizes + sizes;
  plan->bytes = plan->shape_starts + tensors;
  for (int64_t i = 0, start = 1; i < tensors; ++i) {
    plan->shape_starts[i] = start;
    start += kiln_plan_tensor(plan, i)->rank;
  }
  return true;
}

void kiln_plan_free(kiln_plan *plan) { free(plan->dims); }

static bool is_current(const kiln_plan *plan, const int64_t *dims) {
  for (int64_t i = 0; i < plan->entry->dim_count; ++i)
    if (plan->dims[i] != dims[i])
      return false;
  return plan->is_valid;
}

/// Sets the bytes of one tensor from its shape. Returns a status.
static int measure_tensor(kiln_plan *plan, int64_t index) {
  const kiln_abi_tensor *tensor = kiln_plan_tensor(plan, index);
  const int64_t *shape = kiln_plan_shape(plan, index);
  if (tensor->is_sized_by_data)
    return KILN_OK;
  for (int64_t axis = 0; axis < tensor->rank; ++axis)
    if (shape[axis] < 0)
      return kiln_fail(KILN_INVALID_ARGUMENT,
                       "with these dimensions, the size %s of '%s' is %" PRId64,
                       tensor->shape_text[axis], tensor->name, shape[axis]);
  int64_t bytes = kiln_tensor_bytes(tensor, shape);
  if (bytes > KILN_MAX_BYTES)
    return kiln_fail(KILN_OUT_OF_MEMORY,
                     "with these dimensions, '%s' is too large for any memory",
                     tensor->name);
  plan->bytes[index] = bytes;
  return KILN_OK;
}

int kiln_plan_update(kiln_plan *plan, kiln_abi_context *context,
                     const int64_t *dims) {
  const kiln_abi_entry *entry = plan->entry;
  if (!dims && entry->dim_count)
    return kiln_fail(KILN_INVALID_ARGUMENT,
                     "dims is NULL, but dimension '%s' is open",
                     entry->dim_names[0]);
  if (is_current(plan, dims))
    return KILN_OK;

  plan->is_valid = false;
  for (int64_t i = 0; i < entry->dim_count; ++i) {
    if (dims[i] < 0 || dims[i] > KILN_ABI_MAX_DIM)
      return kiln_fail(KILN_INVALID_ARGUMENT,
                       "dimension '%s' is %" PRId64
                       ", but must be from 0 to %" PRId64,
                       entry->dim_names[i], dims[i], KILN_ABI_MAX_DIM);
    plan->dims[i] = dims[i];
  }
  int status = entry->plan(context, plan->dims, plan->sizes);
  for (int64_t i = 0; status == KILN_OK && i < count_tensors(plan); ++i)
    status = measure_tensor(plan, i);
  if (status != KILN_OK)
    return status;
  int64_t workspace = kiln_plan_workspace(plan);
  if (workspace < 0 || workspace > KILN_MAX_BYTES)
    return kiln_fail(
        KILN_OUT_OF_MEMORY,
        "with these dimensions, the workspace is too large for any memory");
  plan->is_valid = true;
  return KILN_OK;
}
