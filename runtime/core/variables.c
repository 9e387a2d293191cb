//===- variables.c - The memory of an instance's variables ----------------===//

#include "variables.h"

#include "error.h"
#include "instance.h"
#include "model.h"

#include <string.h>

int64_t kiln_variable_bytes(const kiln_abi_variable *variable) {
  return kiln_tensor_bytes(variable->tensor, variable->tensor->shape);
}

int64_t kiln_variable_device(const kiln_model *model, int64_t index) {
  return kiln_model_gpu(model) ? model->variables[index]->tensor->device
                               : KILN_ABI_HOST;
}

static bool is_zero(const char *bytes, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    if (bytes[i])
      return false;
  return true;
}

static void fill(char *data, int64_t bytes, const kiln_abi_variable *variable) {
  int64_t done = bytes ? variable->initial_bytes : 0;
  if (done)
    memcpy(data, variable->initial, done);
  for (; done && done < bytes; done *= 2)
    memcpy(data + done, data, done < bytes - done ? done : bytes - done);
}

int kiln_variables_init(kiln_variables *variables, const kiln_model *model) {
  if (model->variable_count == 0)
    return KILN_OK;
  int64_t table = kiln_align(model->variable_count * (int64_t)sizeof(void *),
                             KILN_ABI_ALIGNMENT);
  int64_t total = table;
  for (int64_t i = 0; i < model->variable_count && total <= KILN_MAX_BYTES; ++i)
    if (kiln_variable_device(model, i) == KILN_ABI_HOST)
      total += kiln_align(kiln_variable_bytes(model->variables[i]),
                          KILN_ABI_ALIGNMENT);
  if (!kiln_buffer_grow(&variables->block, total))
    return kiln_fail_allocation("the variables", total);

  variables->data = (void **)variables->block.data;
  char *next = variables->block.data + table;
  for (int64_t i = 0; i < model->variable_count; ++i) {
    if (kiln_variable_device(model, i) != KILN_ABI_HOST)
      continue;
    const kiln_abi_variable *variable = model->variables[i];
    int64_t bytes = kiln_variable_bytes(variable);
    // Untouched, an optimizer's state costs nothing until training starts.
    if (!kiln_buffer_is_mapped(&variables->block) ||
        !is_zero(variable->initial, variable->initial_bytes))
      fill(next, bytes, variable);
    variables->data[i] = next;
    next += kiln_align(bytes, KILN_ABI_ALIGNMENT);
  }
  return KILN_OK;
}

int kiln_get_variable(kiln_instance *instance, int64_t index, void *data) {
  int64_t device = kiln_variable_device(instance->model, index);
  int64_t bytes = kiln_variable_bytes(instance->model->variables[index]);
  const void *own = instance->variables.data[index];
  if (bytes && device != KILN_ABI_HOST)
    return kiln_gpus_read(instance->gpus, device, data, own, bytes);
  if (bytes)
    memcpy(data, own, bytes);
  return KILN_OK;
}

int kiln_set_variable(kiln_instance *instance, int64_t index,
                      const void *data) {
  int64_t device = kiln_variable_device(instance->model, index);
  int64_t bytes = kiln_variable_bytes(instance->model->variables[index]);
  void *own = instance->variables.data[index];
  if (bytes && device != KILN_ABI_HOST)
    return kiln_gpus_write(instance->gpus, device, own, data, bytes);
  if (bytes)
    memcpy(own, data, bytes);
  return KILN_OK;
}
