//===- run.c - The start and end of a call that uses GPUs -----------------===//

#include "state.h"

#include <inttypes.h>

/// Gives the code a buffer on the host for the tensor `index`, if it needs one
/// and the caller's is on a GPU.
static void place_tensor(kiln_gpus *gpus, const kiln_plan *plan, int64_t index,
                         void *data) {
  kiln_stand_in *stand_in = &gpus->stand_ins[index];
  stand_in->original = NULL;
  gpus->tensors[index] = data;
  const kiln_abi_tensor *tensor = kiln_plan_tensor(plan, index);
  int64_t bytes = plan->bytes[index];
  if (tensor->device != KILN_ABI_HOST || bytes == 0 ||
      !kiln_is_on_device(gpus, data))
    return;
  if (!kiln_buffer_reserve(&stand_in->buffer, bytes))
    kiln_session_fail(&gpus->session, KILN_OUT_OF_MEMORY,
                      "out of memory: cannot allocate %" PRId64
                      " bytes for the host's copy of '%s'",
                      bytes, tensor->name);
  stand_in->original = data;
  gpus->tensors[index] = stand_in->buffer.data;
}

/// Fills `gpus->tensors`, and fetches the inputs that the host needs.
static void place_tensors(kiln_gpus *gpus, const kiln_plan *plan,
                          const void *const *inputs, void *const *outputs) {
  kiln_session *session = &gpus->session;
  int64_t input_count = plan->entry->input_count;
  int64_t count = input_count + plan->entry->output_count;
  gpus->stand_ins =
      kiln_session_extend(session, gpus->stand_ins, &gpus->stand_in_count,
                          count, sizeof(kiln_stand_in));
  gpus->tensors =
      (void **)kiln_session_extend(session, (void *)gpus->tensors,
                                   &gpus->tensor_count, count, sizeof(void *));
  for (int64_t i = 0; kiln_session_ok(session) && i < count; ++i)
    place_tensor(gpus, plan, i,
                 i < input_count ? (void *)inputs[i]
                                 : outputs[i - input_count]);

  bool must_wait = false;
  for (int64_t i = 0; kiln_session_ok(session) && i < input_count; ++i)
    if (gpus->stand_ins[i].original)
      must_wait = KILN_CU(session, download, gpus->tensors[i],
                          kiln_device_pointer(inputs[i]), plan->bytes[i],
                          gpus->queues->compute);
  if (must_wait)
    KILN_CU(session, synchronize_stream, gpus->queues->compute);
}

/// Hands over the outputs that the code wrote on the host.
static void return_outputs(kiln_gpus *gpus, const kiln_plan *plan) {
  for (int64_t i = 0; i < plan->entry->output_count; ++i) {
    int64_t index = plan->entry->input_count + i;
    const kiln_stand_in *stand_in = &gpus->stand_ins[index];
    if (!stand_in->original)
      continue;
    kiln_gpus_send(gpus, 0, KILN_ABI_CALLER, stand_in->original, KILN_ABI_HOST,
                   stand_in->buffer.data, plan->bytes[index]);
    kiln_gpus_recv(gpus, 0);
  }
}

static void end_call(kiln_gpus *gpus) {
  kiln_session *session = &gpus->session;
  kiln_gpus_flush(gpus);
  // Every transfer has joined a kernels' stream, or been waited for. The caller
  // waits for its own stream, and later calls follow the work on other GPUs.
  bool must_wait = gpus->queues->owns_compute;
  for (int i = 0; i < gpus->program->device_count; ++i) {
    kiln_queue *queue = &gpus->queues[i];
    ++queue->commands.call;
    if (must_wait) {
      kiln_session_use(session, queue->device->context);
      KILN_CU(session, synchronize_stream, queue->compute);
    }
  }
  if (!kiln_session_ok(session)) {
    kiln_gpus_drain(gpus);
    for (int64_t i = 0; i < gpus->channel_count; ++i)
      gpus->channels[i].step = KILN_NOTHING_LEFT;
  }
  kiln_gpus_free_retired(gpus);
}

int kiln_gpus_run(kiln_gpus *gpus, kiln_abi_context *context,
                  const kiln_plan *plan, const void *const *inputs,
                  void *const *outputs, void *workspace) {
  if (kiln_driver_is_inherited())
    return kiln_refuse_inherited_driver();
  kiln_session *session = &gpus->session;
  kiln_queue_begin(session, gpus->queues);
  if (!kiln_session_ok(session))
    return kiln_session_finish(session);

  place_tensors(gpus, plan, inputs, outputs);
  if (kiln_session_ok(session)) {
    int status = plan->entry->run(
        context, plan->dims, (const void *const *)gpus->tensors,
        gpus->tensors + plan->entry->input_count, workspace);
    // The code's own failure set the thread's error last.
    if (status != KILN_OK)
      session->status = status;
  }
  if (kiln_session_ok(session))
    return_outputs(gpus, plan);
  end_call(gpus);
  return kiln_session_finish(session);
}
