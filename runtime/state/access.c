//===- access.c - Listing, reading and writing variables ------------------===//

#include "access.h"

#include "../core/error.h"
#include "../core/instance.h"
#include "../core/model.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

int64_t kiln_look_up_variable(const kiln_model *model, const char *name) {
  for (int64_t i = 0; i < model->variable_count; ++i)
    if (strcmp(model->variables[i]->tensor->name, name) == 0)
      return i;
  return -1;
}

static const kiln_abi_variable *get_variable(const kiln_model *model,
                                             int variable) {
  return kiln_check_model(model) == KILN_OK &&
                 kiln_check_index("variable", variable, model->variable_count)
             ? model->variables[variable]
             : NULL;
}

int kiln_variable_count(const kiln_model *model) {
  return kiln_check_model(model) == KILN_OK ? (int)model->variable_count : -1;
}

const kiln_tensor_info *kiln_variable_info(const kiln_model *model,
                                           int variable) {
  const kiln_abi_variable *found = get_variable(model, variable);
  return found ? (const kiln_tensor_info *)found->tensor : NULL;
}

int kiln_variable_is_weight(const kiln_model *model, int variable) {
  const kiln_abi_variable *found = get_variable(model, variable);
  return found ? !found->is_internal : -1;
}

int kiln_find_variable(const kiln_model *model, const char *name) {
  if (kiln_check_model(model) != KILN_OK)
    return -1;
  int64_t index = name ? kiln_look_up_variable(model, name) : -1;
  if (index < 0)
    kiln_fail(KILN_INVALID_ARGUMENT,
              "model '%s' has no variable '%s'; a weight is a variable only if "
              "it is trained, or named by --mutable",
              model->name, name ? name : "");
  return (int)index;
}

const char *kiln_flagged_weight(const char *name) {
  size_t length = sizeof KILN_ABI_INITIALIZED_PREFIX - 1;
  return strncmp(name, KILN_ABI_INITIALIZED_PREFIX, length) == 0 ? name + length
                                                                 : NULL;
}

const char *kiln_flag_of(const kiln_abi_variable *variable) {
  const char *weight = variable->is_internal
                           ? kiln_flagged_weight(variable->tensor->name)
                           : NULL;
  return weight && kiln_variable_bytes(variable) == 1 ? weight : NULL;
}

int kiln_set_flag(kiln_instance *instance, int64_t index) {
  const uint8_t yes = 1;
  return kiln_flag_of(instance->model->variables[index])
             ? kiln_set_variable(instance, index, &yes)
             : KILN_OK;
}

int kiln_check_flag(kiln_instance *instance, int64_t index) {
  uint8_t is_set = 1;
  const char *weight = kiln_flag_of(instance->model->variables[index]);
  int status = weight ? kiln_get_variable(instance, index, &is_set) : KILN_OK;
  if (status != KILN_OK || is_set)
    return status;
  return kiln_fail(KILN_CHECK_FAILED,
                   "the variable '%s' has no value yet; first call the entry "
                   "that initializes it",
                   weight);
}

/// The index of the flag of the variable `name`, or -1.
static int64_t find_flag(const kiln_model *model, const char *name) {
  for (int64_t i = 0; i < model->variable_count; ++i) {
    const char *weight = kiln_flag_of(model->variables[i]);
    if (weight && strcmp(weight, name) == 0)
      return i;
  }
  return -1;
}

/// Copies the variable `name` to `to`, or else from `from`.
static int copy(kiln_instance *instance, const char *name, kiln_type type,
                void *to, const void *from, int64_t count) {
  int index = kiln_find_variable(instance->model, name);
  const char *type_name = index < 0 ? NULL : kiln_type_name(type);
  if (!type_name)
    return KILN_INVALID_ARGUMENT;
  const kiln_abi_variable *variable = instance->model->variables[index];
  kiln_type own_type = (kiln_type)variable->tensor->type;
  int64_t bytes = kiln_variable_bytes(variable);
  int64_t own_count = bytes / kiln_type_size(own_type);
  if (type != own_type || count != own_count)
    return kiln_fail(KILN_INVALID_ARGUMENT,
                     "variable '%s' has %" PRId64
                     " elements of type %s, not %" PRId64 " of type %s",
                     name, own_count, kiln_type_name(own_type), count,
                     type_name);
  if (bytes && !to && !from)
    return kiln_fail(KILN_INVALID_ARGUMENT,
                     "the data for variable '%s' is NULL", name);
  int64_t flag = find_flag(instance->model, name);
  if (to) {
    int status = flag < 0 ? KILN_OK : kiln_check_flag(instance, flag);
    return status == KILN_OK ? kiln_get_variable(instance, index, to) : status;
  }
  // Without data the variable is empty, and so has all the value that it can.
  int status = from ? kiln_set_variable(instance, index, from) : KILN_OK;
  return status == KILN_OK && flag >= 0 ? kiln_set_flag(instance, flag)
                                        : status;
}

int kiln_read_variable(kiln_instance *instance, const char *name,
                       kiln_type type, void *data, int64_t count) {
  int status = kiln_enter(instance);
  if (status != KILN_OK)
    return status;
  return kiln_leave(instance, copy(instance, name, type, data, NULL, count));
}

int kiln_write_variable(kiln_instance *instance, const char *name,
                        kiln_type type, const void *data, int64_t count) {
  int status = kiln_enter(instance);
  if (status != KILN_OK)
    return status;
  return kiln_leave(instance, copy(instance, name, type, NULL, data, count));
}

int kiln_set_learning_rate(kiln_instance *instance, float rate) {
  if (!(rate >= 0 && rate <= FLT_MAX))
    return kiln_fail(KILN_INVALID_ARGUMENT,
                     "the learning rate is %g, but must be finite and not "
                     "negative",
                     rate);
  if (instance &&
      kiln_look_up_variable(instance->model, KILN_LEARNING_RATE) < 0)
    return kiln_fail(KILN_INVALID_ARGUMENT,
                     "model '%s' has no training step; compile it with --loss",
                     instance->model->name);
  return kiln_write_variable(instance, KILN_LEARNING_RATE, KILN_FLOAT32, &rate,
                             1);
}
