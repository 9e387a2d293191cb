//===- call.c - Calling an entry, and asking about a call -----------------===//

#include "error.h"
#include "instance.h"
#include "model.h"

#include <inttypes.h>

/// Takes the instance for this thread. On success, `leave` must follow.
static int enter(kiln_instance *instance) {
  if (!instance)
    return kiln_fail(KILN_INVALID_ARGUMENT,
                     "the instance is NULL; make one with kiln_create");
  if (atomic_exchange_explicit(&instance->is_busy, true, memory_order_acquire))
    return kiln_fail(KILN_BUSY, "the instance is already in a call; give each "
                                "thread an instance of its own");
  return KILN_OK;
}

static int leave(kiln_instance *instance, int status) {
  atomic_store_explicit(&instance->is_busy, false, memory_order_release);
  return status;
}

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

static int fail_allocation(const char *purpose, int64_t bytes) {
  return kiln_fail(KILN_OUT_OF_MEMORY,
                   "out of memory: cannot allocate %" PRId64 " bytes for %s",
                   bytes, purpose);
}

/// The room that a kept output takes. Even an empty one gets some, so that its
/// address tells that it was kept.
static int64_t get_kept_bytes(const kiln_plan *plan, int64_t output) {
  int64_t bytes = plan->bytes[plan->entry->input_count + output];
  return kiln_align(bytes ? bytes : 1, KILN_ABI_ALIGNMENT);
}

/// Fills `state->outputs`, finding room for those that the caller left out.
static int place_outputs(kiln_instance *instance, kiln_entry_state *state,
                         const void *const *inputs, void *const *outputs) {
  const kiln_plan *plan = &state->call_plan;
  int64_t total = 0;
  for (int64_t i = 0; i < plan->entry->output_count; ++i) {
    state->outputs[i] = outputs ? outputs[i] : NULL;
    if (!state->outputs[i] && total <= KILN_MAX_BYTES)
      total += get_kept_bytes(plan, i);
  }
  if (total == 0)
    return KILN_OK;

  for (int64_t i = 0; i < plan->entry->input_count; ++i) {
    if (kiln_buffer_holds(&instance->kept, inputs[i])) {
      kiln_buffer in_use = instance->kept;
      instance->kept = instance->spare;
      instance->spare = in_use;
      break;
    }
  }
  if (!kiln_buffer_reserve(&instance->kept, total))
    return fail_allocation("the outputs", total);
  char *next = instance->kept.data;
  for (int64_t i = 0; i < plan->entry->output_count; ++i) {
    if (!state->outputs[i]) {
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
    return fail_allocation("the workspace", kiln_plan_workspace(plan));

  status = plan->entry->run(&instance->context, plan->dims, inputs,
                            state->outputs, instance->workspace.data);
  kiln_team_dismiss(&instance->team);
  if (status == KILN_OK)
    instance->last_call = state;
  return status;
}

int kiln_call(kiln_instance *instance, int entry, const int64_t *dims,
              const void *const *inputs, void *const *outputs) {
  int status = enter(instance);
  if (status != KILN_OK)
    return status;
  return leave(instance, run(instance, entry, dims, inputs, outputs));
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
  if (!kiln_buffer_holds(&instance->kept, state->outputs[output]))
    return kiln_fail(KILN_INVALID_ARGUMENT,
                     "output '%s' went to the caller's buffer; pass NULL for "
                     "it to keep it in the instance",
                     entry->outputs[output]->name);
  if (data)
    *data = state->outputs[output];
  if (shape)
    *shape = kiln_plan_shape(&state->call_plan, entry->input_count + output);
  return KILN_OK;
}

int kiln_output(kiln_instance *instance, int output, const void **data,
                const int64_t **shape) {
  int status = enter(instance);
  if (status != KILN_OK)
    return status;
  return leave(instance, find_kept(instance, output, data, shape));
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
  int status = enter(instance);
  if (status != KILN_OK)
    return status;
  return leave(instance, answer(instance, entry, dims, asked, tensor, result));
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

//===----------------------------------------------------------------------===//
// Services for compiled code
//===----------------------------------------------------------------------===//

static int serve_call(kiln_abi_context *context, const kiln_model *model,
                      int64_t entry, const int64_t *dims,
                      const void *const *inputs, void *const *outputs) {
  kiln_instance *instance = (kiln_instance *)context;
  // A program that links a shared library holds its own copy of the descriptor,
  // so the contents identify a model and the address does not.
  if (instance && (instance->model->name != model->name ||
                   instance->model->entries != model->entries))
    return kiln_fail(KILN_INVALID_ARGUMENT,
                     "a function of model '%s' was given an instance of model "
                     "'%s'",
                     model->name, instance->model->name);
  return kiln_call(instance, (int)entry, dims, inputs, outputs);
}

static void serve_parallel_for(kiln_abi_context *context, kiln_abi_task task,
                               const void *arguments, int64_t count,
                               int64_t grain) {
  kiln_team *team = &((kiln_instance *)context)->team;
  kiln_team_run(team, task, arguments, count, grain);
}

static int serve_fail(kiln_abi_context *context, const char *node,
                      const char *message, const int64_t *details,
                      int64_t detail_count) {
  (void)context;
  return kiln_fail_check(node, message, details, detail_count);
}

const kiln_abi_services kiln_services = {
    .version = KILN_ABI_VERSION,
    .call = serve_call,
    .parallel_for = serve_parallel_for,
    .fail = serve_fail,
};
