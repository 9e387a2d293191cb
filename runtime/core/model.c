//===- model.c - Reading a compiled model's tables ------------------------===//

#include "model.h"

#include "buffer.h"
#include "error.h"
#include "kiln/runtime.h"

#include <inttypes.h>
#include <string.h>

int kiln_check_model(const kiln_model *model) {
  if (!model)
    return kiln_fail(KILN_INVALID_ARGUMENT, "the model is NULL");
  if (model->magic != KILN_ABI_MAGIC || model->abi_version < 1)
    return kiln_fail(KILN_INVALID_ARGUMENT,
                     "this is not a compiled model; pass &NAME_model from the "
                     "generated header");
  if (model->abi_version > KILN_ABI_VERSION)
    return kiln_fail(KILN_UNSUPPORTED,
                     "the model needs version %" PRId64 " of the runtime's "
                     "ABI, but this runtime has version %d; link the runtime "
                     "of the kiln that compiled it",
                     model->abi_version, KILN_ABI_VERSION);
  return KILN_OK;
}

bool kiln_check_index(const char *noun, int64_t index, int64_t count) {
  if (index >= 0 && index < count)
    return true;
  kiln_fail(KILN_INVALID_ARGUMENT,
            "there is no %s %" PRId64 "; the count is %" PRId64, noun, index,
            count);
  return false;
}

int64_t kiln_tensor_bytes(const kiln_abi_tensor *tensor, const int64_t *shape) {
  int64_t bytes = kiln_type_size((kiln_type)tensor->type);
  // Saturating lets a later size of 0 still make the tensor empty.
  for (int64_t axis = 0; axis < tensor->rank; ++axis)
    if (__builtin_mul_overflow(bytes, shape[axis], &bytes) ||
        bytes > KILN_MAX_BYTES)
      bytes = KILN_MAX_BYTES + 1;
  return bytes;
}

static const kiln_abi_entry *get_entry(const kiln_model *model, int entry) {
  return kiln_check_model(model) == KILN_OK &&
                 kiln_check_index("entry", entry, model->entry_count)
             ? model->entries[entry]
             : NULL;
}

const char *kiln_model_name(const kiln_model *model) {
  return kiln_check_model(model) == KILN_OK ? model->name : NULL;
}

int kiln_entry_count(const kiln_model *model) {
  return kiln_check_model(model) == KILN_OK ? (int)model->entry_count : -1;
}

const char *kiln_entry_name(const kiln_model *model, int entry) {
  const kiln_abi_entry *found = get_entry(model, entry);
  return found ? found->name : NULL;
}

int kiln_find_entry(const kiln_model *model, const char *name) {
  if (kiln_check_model(model) != KILN_OK)
    return -1;
  for (int i = 0; name && i < model->entry_count; ++i)
    if (strcmp(model->entries[i]->name, name) == 0)
      return i;
  kiln_fail(KILN_INVALID_ARGUMENT, "model '%s' has no entry '%s'", model->name,
            name ? name : "");
  return -1;
}

int kiln_dim_count(const kiln_model *model, int entry) {
  const kiln_abi_entry *found = get_entry(model, entry);
  return found ? (int)found->dim_count : -1;
}

const char *kiln_dim_name(const kiln_model *model, int entry, int dim) {
  const kiln_abi_entry *found = get_entry(model, entry);
  return found && kiln_check_index("dimension", dim, found->dim_count)
             ? found->dim_names[dim]
             : NULL;
}

int kiln_input_count(const kiln_model *model, int entry) {
  const kiln_abi_entry *found = get_entry(model, entry);
  return found ? (int)found->input_count : -1;
}

const kiln_tensor_info *kiln_input_info(const kiln_model *model, int entry,
                                        int input) {
  const kiln_abi_entry *found = get_entry(model, entry);
  return found && kiln_check_index("input", input, found->input_count)
             ? (const kiln_tensor_info *)found->inputs[input]
             : NULL;
}

int kiln_output_count(const kiln_model *model, int entry) {
  const kiln_abi_entry *found = get_entry(model, entry);
  return found ? (int)found->output_count : -1;
}

const kiln_tensor_info *kiln_output_info(const kiln_model *model, int entry,
                                         int output) {
  const kiln_abi_entry *found = get_entry(model, entry);
  return found && kiln_check_index("output", output, found->output_count)
             ? (const kiln_tensor_info *)found->outputs[output]
             : NULL;
}

/// A kiln_tensor_info is a kiln_abi_tensor whose fields programs cannot see.
static const kiln_abi_tensor *get_tensor(const kiln_tensor_info *tensor) {
  if (!tensor)
    kiln_fail(KILN_INVALID_ARGUMENT, "the tensor is NULL");
  return (const kiln_abi_tensor *)tensor;
}

const char *kiln_tensor_name(const kiln_tensor_info *tensor) {
  const kiln_abi_tensor *found = get_tensor(tensor);
  return found ? found->name : NULL;
}

kiln_type kiln_tensor_type(const kiln_tensor_info *tensor) {
  const kiln_abi_tensor *found = get_tensor(tensor);
  return found ? (kiln_type)found->type : KILN_NO_TYPE;
}

int kiln_tensor_rank(const kiln_tensor_info *tensor) {
  const kiln_abi_tensor *found = get_tensor(tensor);
  return found ? (int)found->rank : -1;
}

int64_t kiln_tensor_size(const kiln_tensor_info *tensor, int axis) {
  const kiln_abi_tensor *found = get_tensor(tensor);
  return found && kiln_check_index("axis", axis, found->rank)
             ? found->shape[axis]
             : -1;
}

const char *kiln_tensor_size_text(const kiln_tensor_info *tensor, int axis) {
  const kiln_abi_tensor *found = get_tensor(tensor);
  return found && kiln_check_index("axis", axis, found->rank)
             ? found->shape_text[axis]
             : NULL;
}

static const struct {
  const char *name;
  int size;
} types[] = {
    [KILN_BOOL] = {"bool", 1},         [KILN_INT8] = {"int8", 1},
    [KILN_INT16] = {"int16", 2},       [KILN_INT32] = {"int32", 4},
    [KILN_INT64] = {"int64", 8},       [KILN_UINT8] = {"uint8", 1},
    [KILN_UINT16] = {"uint16", 2},     [KILN_UINT32] = {"uint32", 4},
    [KILN_UINT64] = {"uint64", 8},     [KILN_FLOAT16] = {"float16", 2},
    [KILN_BFLOAT16] = {"bfloat16", 2}, [KILN_FLOAT32] = {"float32", 4},
    [KILN_FLOAT64] = {"float64", 8},
};

static bool check_type(kiln_type type) {
  if ((size_t)type < sizeof types / sizeof *types && types[type].name)
    return true;
  kiln_fail(KILN_INVALID_ARGUMENT, "%d is not a kiln_type", (int)type);
  return false;
}

const char *kiln_type_name(kiln_type type) {
  return check_type(type) ? types[type].name : NULL;
}

int kiln_type_size(kiln_type type) {
  return check_type(type) ? types[type].size : -1;
}
