//===- gpus.c - An instance's use of GPUs ---------------------------------===//

#include "../core/error.h"
#include "state.h"

#include <stdlib.h>

void kiln_gpus_destroy(kiln_gpus *gpus) {
  if (!gpus || (gpus->program && kiln_driver_is_inherited()))
    return;
  // A session that has failed leaves the thread's error alone.
  kiln_session *session = &gpus->session;
  session->status = KILN_DEVICE_ERROR;
  if (gpus->queues) {
    kiln_gpus_drain(gpus);
    for (int64_t i = 0; i < gpus->slot_count; ++i)
      kiln_gpu_block_free(session, &gpus->slots[i]);
    for (int64_t i = 0; i < gpus->channel_count; ++i)
      kiln_channel_free(gpus, &gpus->channels[i]);
    for (int i = 0; i < gpus->program->device_count; ++i)
      kiln_queue_free(session, &gpus->queues[i]);
  }
  kiln_session_use(session, NULL);
  if (gpus->program)
    kiln_program_release(session, gpus->program);
  for (int64_t i = 0; i < gpus->stand_in_count; ++i)
    kiln_buffer_free(&gpus->stand_ins[i].buffer);
  free(gpus->stand_ins);
  free((void *)gpus->tensors);
  free(gpus->retired);
  free(gpus->slots);
  free(gpus->channels);
  free(gpus->queues);
  free(gpus);
}

static void create_queues(kiln_gpus *gpus, const kiln_gpu_options *options) {
  const kiln_program *program = gpus->program;
  gpus->queues = kiln_session_calloc(&gpus->session, program->device_count,
                                     sizeof(kiln_queue));
  kiln_cu_stream stream = options->stream;
  for (int i = 0; gpus->queues && i < program->device_count; ++i)
    kiln_queue_init(&gpus->session, &gpus->queues[i], program->gpu,
                    &program->devices[i],
                    i == 0 && options->has_stream ? &stream : NULL,
                    i == 0 && options->takes_device_pointers);
}

int kiln_gpus_create(const kiln_model *model, const kiln_gpu_options *options,
                     void **variables, kiln_gpus **made) {
  kiln_gpus *gpus = calloc(1, sizeof *gpus);
  if (!gpus)
    return kiln_fail(KILN_OUT_OF_MEMORY, "out of memory for an instance");
  gpus->model = model;
  gpus->takes_device_pointers = options->takes_device_pointers;
  kiln_session *session = &gpus->session;
  int status = kiln_session_open(session, model);
  if (status == KILN_OK) {
    gpus->program = kiln_program_acquire(session, model, options->first);
    if (gpus->program)
      create_queues(gpus, options);
    if (kiln_session_ok(session))
      kiln_gpus_init_variables(gpus, variables);
    status = kiln_session_finish(session);
  }
  if (status == KILN_OK)
    *made = gpus;
  else
    kiln_gpus_destroy(gpus);
  return status;
}

void *const *kiln_gpus_constants(const kiln_gpus *gpus) {
  return gpus->program->constants;
}

void kiln_gpus_launch(kiln_gpus *gpus, int64_t gpu, int64_t kernel,
                      int64_t blocks, const int64_t *arguments, int64_t count) {
  kiln_commands_launch(&gpus->session, &kiln_queue_of(gpus, gpu)->commands,
                       kernel, blocks, arguments, count);
}

void kiln_gpus_copy(kiln_gpus *gpus, int64_t gpu, void *target,
                    const void *source, int64_t bytes) {
  kiln_commands_copy(&gpus->session, &kiln_queue_of(gpus, gpu)->commands,
                     target, source, bytes);
}

void kiln_gpus_flush(kiln_gpus *gpus) {
  for (int i = 0; i < gpus->program->device_count; ++i)
    kiln_commands_flush(&gpus->session, &gpus->queues[i].commands);
}

void kiln_gpus_drain(kiln_gpus *gpus) {
  for (int i = 0; i < gpus->program->device_count; ++i)
    kiln_queue_drain(&gpus->session, &gpus->queues[i]);
}
