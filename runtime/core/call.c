//===- call.c - Calling an entry, and asking about a call -----------------===//

#include "error.h"
#include "group.h"
#include "instance.h"
#include "model.h"

#include <stddef.h>

static kiln_entry_state *get_state(kiln_instance *instance, int64_t entry) {
  return kiln_check_index("entry", entry, instance->model->entry_count)
             ? &instance->entries[entry]
             : NULL;
}

//===----------------------------------------------------------------------===//
// Calls
//===----------------------------------------------------------------------===//

static int check_inputs(const kiln_plan *plan, const void *const *inputs) {
  for (int64_t i = 0; i < plan->entry->input_count; ++i)
    if (!inputs || (!inputs[i] && plan->bytes[i]))
      return kiln_fail(KILN_INVALID_ARGUMENT, "input '%s' is NULL",
                       plan->entry->inputs[i]->name);
  return KILN_OK;
}

/// The room that a kept output takes. Even an empty one gets some, so that its
/// address tells that it was kept.
static int64_t get_kept_bytes(const kiln_plan *plan, int64_t output) {
  int64_t bytes = plan->bytes[plan->entry->input_count + output];
  return kiln_align(bytes ? bytes : 1, KILN_ABI_ALIGNMENT);
}

/// Sets aside the kept buffer if the call is going to read from it.
static void protect_inputs(kiln_store *store, const kiln_abi_entry *entry,
                           const void *const *inputs) {
  for (int64_t i = 0; i < entry->input_count; ++i) {
    if (kiln_buffer_holds(&store->kept, inputs[i])) {
      *store = (kiln_store){.kept = store->spare, .spare = store->kept};
      return;
    }
  }
}

/// Fills `state->outputs`, finding room for those that the caller left out.
static int place_outputs(kiln_instance *instance, kiln_entry_state *state,
                         const void *const *inputs, void *const *outputs) {
  const kiln_plan *plan = &state->call_plan;
  const kiln_abi_entry *entry = plan->entry;
  int64_t total = 0;
  for (int64_t i = 0; i < entry->output_count; ++i) {
    state->outputs[i] = outputs ? outputs[i] : NULL;
    if (entry->outputs[i]->is_sized_by_data) {
      if (state->outputs[i])
        return kiln_fail(KILN_INVALID_ARGUMENT,
                         "the size of output '%s' depends on data; pass NULL "
                         "for it, and get it from kiln_output after the call",
                         entry->outputs[i]->name);
      protect_inputs(&state->sized[i].store, entry, inputs);
    } else if (!state->outputs[i] && total <= KILN_MAX_BYTES) {
      total += get_kept_bytes(plan, i);
    }
  }
  if (total == 0)
    return KILN_OK;

  protect_inputs(&instance->store, entry, inputs);
  if (!kiln_buffer_reserve(&instance->store.kept, total))
    return kiln_fail_allocation("the outputs", total);
  char *next = instance->store.kept.data;
  for (int64_t i = 0; i < entry->output_count; ++i) {
    if (!state->outputs[i] && !entry->outputs[i]->is_sized_by_data) {
      state->outputs[i] = next;
      next += get_kept_bytes(plan, i);
    }
  }
  return KILN_OK;
}

static int run(kiln_instance *instance, int64_t entry, const int64_t *dims,
               const void *const *inputs, void *const *outputs) {
  instance->last_call = NULL;
  kiln_entry_state *state = get_state(instance, entry);
  if (!state)
    return KILN_INVALID_ARGUMENT;
  kiln_plan *plan = &state->call_plan;
  int status = kiln_plan_update(plan, &instance->context, dims);
  if (status == KILN_OK)
    status = check_inputs(plan, inputs);
  if (status == KILN_OK)
    status = place_outputs(instance, state, inputs, outputs);
  if (status != KILN_OK)
    return status;
  if (!kiln_buffer_reserve(&instance->workspace, kiln_plan_workspace(plan)))
    return kiln_fail_allocation("the workspace", kiln_plan_workspace(plan));

  instance->current_call = state;
  if (instance->gpus)
    status = kiln_gpus_run(instance->gpus, &instance->context, plan, inputs,
                           state->outputs, instance->workspace.data);
  else
    status = plan->entry->run(&instance->context, plan->dims, inputs,
                              state->outputs, instance->workspace.data);
  kiln_team_dismiss(&instance->team);
  if (status == KILN_OK)
    instance->last_call = state;
  return status;
}

int kiln_call(kiln_instance *instance, int entry, const int64_t *dims,
              const void *const *inputs, void *const *outputs) {
  int status = kiln_enter(instance);
  if (status != KILN_OK)
    return status;
  status = run(instance, entry, dims, inputs, outputs);
  return kiln_leave(instance, kiln_group_finish(instance, entry, status));
}

static int find_kept(const kiln_instance *instance, int output,
                     const void **data, const int64_t **shape) {
  const kiln_entry_state *state = instance->last_call;
  if (!state)
    return kiln_fail(KILN_INVALID_ARGUMENT,
                     "kiln_output must follow a call that succeeded");
  const kiln_abi_entry *entry = state->call_plan.entry;
  if (!kiln_check_index("output", output, entry->output_count))
    return KILN_INVALID_ARGUMENT;
  const kiln_sized_output *sized = &state->sized[output];
  bool is_sized = entry->outputs[output]->is_sized_by_data;
  if (!is_sized &&
      !kiln_buffer_holds(&instance->store.kept, state->outputs[output]))
    return kiln_fail(KILN_INVALID_ARGUMENT,
                     "output '%s' went to the caller's buffer; pass NULL for "
                     "it to keep it in the instance",
                     entry->outputs[output]->name);
  if (data)
    *data = is_sized ? sized->store.kept.data : state->outputs[output];
  if (shape)
    *shape = is_sized ? sized->shape
                      : kiln_plan_shape(&state->call_plan,
                                        entry->input_count + output);
  return KILN_OK;
}

int kiln_output(kiln_instance *instance, int output, const void **data,
                const int64_t **shape) {
  int status = kiln_enter(instance);
  if (status != KILN_OK)
    return status;
  return kiln_leave(instance, find_kept(instance, output, data, shape));
}

//===----------------------------------------------------------------------===//
// Sizes before a call
//===----------------------------------------------------------------------===//

typedef enum { INPUT_SHAPE, OUTPUT_SHAPE, WORKSPACE_SIZE } question;

static int answer(kiln_instance *instance, int entry, const int64_t *dims,
                  question asked, int64_t tensor, int64_t *result) {
  kiln_entry_state *state = get_state(instance, entry);
  if (!state)
    return KILN_INVALID_ARGUMENT;
  kiln_plan *plan = &state->query_plan;
  int status = kiln_plan_update(plan, &instance->context, dims);
  if (status != KILN_OK)
    return status;

  int64_t workspace = kiln_plan_workspace(plan);
  const int64_t *values = &workspace;
  int64_t count = 1;
  if (asked != WORKSPACE_SIZE) {
    int64_t inputs = plan->entry->input_count;
    if (asked == INPUT_SHAPE
            ? !kiln_check_index("input", tensor, inputs)
            : !kiln_check_index("output", tensor, plan->entry->output_count))
      return KILN_INVALID_ARGUMENT;
    tensor += asked == OUTPUT_SHAPE ? inputs : 0;
    values = kiln_plan_shape(plan, tensor);
    count = kiln_plan_tensor(plan, tensor)->rank;
  }
  if (count && !result)
    return kiln_fail(KILN_INVALID_ARGUMENT, "the place for the result is NULL");
  for (int64_t i = 0; i < count; ++i)
    result[i] = values[i];
  return KILN_OK;
}

static int ask(kiln_instance *instance, int entry, const int64_t *dims,
               question asked, int tensor, int64_t *result) {
  int status = kiln_enter(instance);
  if (status != KILN_OK)
    return status;
  return kiln_leave(instance,
                    answer(instance, entry, dims, asked, tensor, result));
}

int kiln_input_shape(kiln_instance *instance, int entry, const int64_t *dims,
                     int input, int64_t *shape) {
  return ask(instance, entry, dims, INPUT_SHAPE, input, shape);
}

int kiln_output_shape(kiln_instance *instance, int entry, const int64_t *dims,
                      int output, int64_t *shape) {
  return ask(instance, entry, dims, OUTPUT_SHAPE, output, shape);
}

int kiln_workspace_size(kiln_instance *instance, int entry, const int64_t *dims,
                        int64_t *bytes) {
  return ask(instance, entry, dims, WORKSPACE_SIZE, 0, bytes);
}
