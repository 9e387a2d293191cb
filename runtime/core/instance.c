//===- instance.c - Making and freeing instances --------------------------===//

#include "instance.h"

#include "../cpu/machine.h"
#include "error.h"
#include "group.h"
#include "model.h"
#include "options.h"
#include "variants.h"

#include <stdlib.h>

static bool init_entry(kiln_entry_state *state, const kiln_abi_entry *entry) {
  state->outputs = (void **)calloc(entry->output_count + 1, sizeof(void *));
  state->sized = calloc(entry->output_count + 1, sizeof *state->sized);
  if (!state->outputs || !state->sized)
    return false;
  for (int64_t i = 0; i < entry->output_count; ++i)
    if (entry->outputs[i]->is_sized_by_data &&
        !(state->sized[i].shape =
              calloc(entry->outputs[i]->rank, sizeof(int64_t))))
      return false;
  return kiln_plan_init(&state->call_plan, entry) &&
         kiln_plan_init(&state->query_plan, entry);
}

static void free_store(kiln_store *store) {
  kiln_buffer_free(&store->kept);
  kiln_buffer_free(&store->spare);
}

static void free_entry(kiln_entry_state *state, const kiln_abi_entry *entry) {
  kiln_plan_free(&state->call_plan);
  kiln_plan_free(&state->query_plan);
  free((void *)state->outputs);
  for (int64_t i = 0; state->sized && i < entry->output_count; ++i) {
    free_store(&state->sized[i].store);
    free(state->sized[i].shape);
  }
  free(state->sized);
}

/// Returns null if there is no memory.
static kiln_instance *allocate(const kiln_model *model) {
  kiln_instance *instance = calloc(
      1, sizeof *instance + model->entry_count * sizeof(kiln_entry_state));
  if (!instance)
    return NULL;
  instance->context.services = &kiln_services;
  instance->model = model;
  for (int64_t i = 0; i < model->entry_count; ++i) {
    if (!init_entry(&instance->entries[i], model->entries[i])) {
      kiln_destroy(instance);
      return NULL;
    }
  }
  return instance;
}

static int init_weights(kiln_instance *instance, const kiln_options *options) {
  int status = kiln_weights_acquire(
      instance->model, kiln_get_weights_path(options), &instance->weights);
  if (instance->weights) {
    instance->model = &instance->weights->model;
    instance->context.weights = instance->weights->data;
  }
  return status;
}

static int init_gpus(kiln_instance *instance, const kiln_options *options) {
  kiln_gpu_options chosen = kiln_get_gpu_options(options);
  const kiln_model *model = instance->model;
  if (!kiln_model_gpu(model))
    return chosen.takes_device_pointers || chosen.has_stream
               ? kiln_fail(KILN_INVALID_ARGUMENT,
                           "model '%s' runs on the CPU, so it takes no device "
                           "pointers or stream; compile it with --target cuda",
                           model->name)
               : KILN_OK;
  int status = kiln_gpus_create(model, &chosen, instance->variables.data,
                                &instance->gpus);
  if (status == KILN_OK)
    instance->context.gpu_constants = kiln_gpus_constants(instance->gpus);
  return status;
}

int kiln_create(const kiln_model *model, const kiln_options *options,
                kiln_instance **instance) {
  if (!instance)
    return kiln_fail(KILN_INVALID_ARGUMENT,
                     "kiln_create needs a place for the instance");
  *instance = NULL;
  int cpus = kiln_count_cpus();
  int threads = 0;
  const kiln_model *variant = NULL;
  int status = kiln_check_model(model);
  if (status == KILN_OK)
    status =
        kiln_choose_variant(model, kiln_get_cpu_variant(options), &variant);
  if (status == KILN_OK)
    status = kiln_choose_threads(options, &threads);
  if (status != KILN_OK)
    return status;

  kiln_instance *made = allocate(variant);
  if (!made)
    return kiln_fail(KILN_OUT_OF_MEMORY, "out of memory for an instance");
  made->public_model = model;
  status = init_weights(made, options);
  if (status == KILN_OK)
    status = kiln_variables_init(&made->variables, made->model);
  if (status == KILN_OK)
    status = init_gpus(made, options);
  if (status != KILN_OK) {
    kiln_destroy(made);
    return status;
  }
  made->context.variables = made->variables.data;
  made->has_default_threads = threads == 0;
  kiln_team_init(&made->team, threads ? threads : cpus, cpus);
  *instance = made;
  return KILN_OK;
}

void kiln_destroy(kiln_instance *instance) {
  // One that a fork caught in a call is half changed, and cannot be freed.
  if (!instance || instance->is_busy)
    return;
  kiln_leave_inherited_group(instance);
  if (instance->group)
    instance->group->release(instance->group);
  kiln_gpus_destroy(instance->gpus);
  kiln_team_free(&instance->team);
  for (int64_t i = 0; i < instance->model->entry_count; ++i)
    free_entry(&instance->entries[i], instance->model->entries[i]);
  for (int64_t i = 0; i < instance->slot_count; ++i)
    kiln_buffer_free(&instance->slots[i]);
  free(instance->slots);
  free(instance->profiler);
  kiln_buffer_free(&instance->workspace);
  kiln_buffer_free(&instance->variables.block);
  free_store(&instance->store);
  kiln_weights_release(instance->weights);
  free(instance);
}

int kiln_enter(kiln_instance *instance) {
  if (!instance)
    return kiln_fail(KILN_INVALID_ARGUMENT,
                     "the instance is NULL; make one with kiln_create");
  if (atomic_exchange_explicit(&instance->is_busy, true, memory_order_acquire))
    return kiln_fail(KILN_BUSY,
                     "the instance is already in a call, or was when this "
                     "process was forked; give each thread an instance of its "
                     "own");
  if (instance->group)
    kiln_leave_inherited_group(instance);
  return KILN_OK;
}

int kiln_thread_count(const kiln_instance *instance) {
  return instance ? instance->team.threads : -1;
}

const char *kiln_cpu_variant(const kiln_instance *instance) {
  return instance ? kiln_variant_name(instance->model) : NULL;
}
