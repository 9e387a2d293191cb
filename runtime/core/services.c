//===- services.c - What compiled code may ask of an instance -------------===//

#include "error.h"
#include "group.h"
#include "instance.h"
#include "model.h"

#include <stdlib.h>
#include <string.h>

static int serve_call(kiln_abi_context *context, const kiln_model *model,
                      int64_t entry, const int64_t *dims,
                      const void *const *inputs, void *const *outputs) {
  kiln_instance *instance = (kiln_instance *)context;
  // A program that links a shared library holds its own copy of the descriptor,
  // so the contents identify a model and the address does not.
  if (instance && (instance->public_model->name != model->name ||
                   instance->public_model->entries != model->entries))
    return kiln_fail(KILN_INVALID_ARGUMENT,
                     "a function of model '%s' was given an instance of model "
                     "'%s'",
                     model->name, instance->model->name);
  return kiln_call(instance, (int)entry, dims, inputs, outputs);
}

static kiln_gpus *get_gpus(kiln_abi_context *context) {
  return ((kiln_instance *)context)->gpus;
}

static void serve_parallel_for(kiln_abi_context *context, kiln_abi_task task,
                               const void *arguments, int64_t count,
                               int64_t grain) {
  // Let the GPUs work meanwhile, unless this is too brief to split a graph for.
  if (count > grain && get_gpus(context))
    kiln_gpus_flush(get_gpus(context));
  kiln_instance *instance = (kiln_instance *)context;
  if (instance->group)
    kiln_group_run(instance, task, arguments, count, grain);
  else
    kiln_team_run(&instance->team, task, arguments, count, grain);
}

static int serve_fail(kiln_abi_context *context, const char *node,
                      const char *message, const int64_t *details,
                      int64_t detail_count) {
  (void)context;
  return kiln_fail_check(node, message, details, detail_count);
}

static bool add_slots(kiln_instance *instance, int64_t count) {
  kiln_buffer *slots = realloc(instance->slots, count * sizeof *slots);
  if (!slots)
    return false;
  instance->slots = slots;
  while (instance->slot_count < count)
    slots[instance->slot_count++] = (kiln_buffer){0};
  return true;
}

/// Makes `buffer` hold `bytes`, and have an address even if that is none.
static bool make_room(kiln_buffer *buffer, int64_t bytes) {
  if (buffer->data && bytes <= buffer->capacity)
    return true;
  // Doubling spares a tensor that grows round a loop an allocation each trip.
  int64_t doubled = 2 * buffer->capacity;
  return (doubled > bytes && kiln_buffer_grow(buffer, doubled)) ||
         kiln_buffer_grow(buffer, bytes > 0 ? bytes : 1);
}

static int serve_reserve(kiln_abi_context *context, int64_t slot, int64_t bytes,
                         void **data) {
  kiln_instance *instance = (kiln_instance *)context;
  if ((slot >= instance->slot_count && !add_slots(instance, slot + 1)) ||
      !make_room(&instance->slots[slot], bytes))
    return kiln_fail_allocation("a tensor whose size depends on data", bytes);
  *data = instance->slots[slot].data;
  return KILN_OK;
}

static int serve_size_output(kiln_abi_context *context, int64_t index,
                             const int64_t *shape, void **data) {
  kiln_entry_state *state = ((kiln_instance *)context)->current_call;
  const kiln_abi_tensor *tensor = state->call_plan.entry->outputs[index];
  kiln_sized_output *output = &state->sized[index];
  int64_t bytes = kiln_tensor_bytes(tensor, shape);
  if (!make_room(&output->store.kept, bytes))
    return kiln_fail_allocation("an output whose size depends on data", bytes);
  memcpy(output->shape, shape, tensor->rank * sizeof *shape);
  *data = output->store.kept.data;
  return KILN_OK;
}

static int serve_reserve_on_gpu(kiln_abi_context *context, int64_t gpu,
                                int64_t slot, int64_t bytes, void **data) {
  return kiln_gpus_reserve(get_gpus(context), gpu, slot, bytes, data);
}

static void serve_launch(kiln_abi_context *context, int64_t gpu, int64_t kernel,
                         int64_t blocks, const int64_t *arguments,
                         int64_t count) {
  kiln_gpus_launch(get_gpus(context), gpu, kernel, blocks, arguments, count);
}

static void serve_copy_on_gpu(kiln_abi_context *context, int64_t gpu,
                              void *target, const void *source, int64_t bytes) {
  kiln_gpus_copy(get_gpus(context), gpu, target, source, bytes);
}

static void serve_send(kiln_abi_context *context, int64_t channel,
                       int64_t target_device, void *target,
                       int64_t source_device, const void *source,
                       int64_t bytes) {
  kiln_gpus_send(get_gpus(context), channel, target_device, target,
                 source_device, source, bytes);
}

static int serve_recv(kiln_abi_context *context, int64_t channel) {
  return kiln_gpus_recv(get_gpus(context), channel);
}

const kiln_abi_services kiln_services = {
    .version = KILN_ABI_VERSION,
    .call = serve_call,
    .parallel_for = serve_parallel_for,
    .fail = serve_fail,
    .reserve = serve_reserve,
    .size_output = serve_size_output,
    .reserve_on_gpu = serve_reserve_on_gpu,
    .launch = serve_launch,
    .copy_on_gpu = serve_copy_on_gpu,
    .send = serve_send,
    .recv = serve_recv,
    .begin_row = kiln_begin_row,
    .end_row = kiln_end_row,
    .start_exchange = kiln_start_exchange,
    .wait_exchange = kiln_wait_exchange,
    .agree = kiln_agree,
    .group_host = &kiln_own_group_host,
};
