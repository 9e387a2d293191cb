//===- memory.c - An instance's slots and variables on GPUs ---------------===//

#include "../core/variables.h"
#include "state.h"

#include <string.h>

//===----------------------------------------------------------------------===//
// Slots
//===----------------------------------------------------------------------===//

/// The most that a slot takes beyond what it was asked for.
enum { MAX_SPARE_BYTES = 256 << 20 };

void kiln_gpu_block_free(kiln_session *session, kiln_gpu_block *block) {
  if (block->data) {
    kiln_commands_forget(session, &block->queue->commands);
    session->driver.free(block->data);
  }
  *block = (kiln_gpu_block){0};
}

void kiln_gpus_free_retired(kiln_gpus *gpus) {
  if (gpus->retired_count)
    kiln_gpus_drain(gpus);
  while (gpus->retired_count)
    kiln_gpu_block_free(&gpus->session, &gpus->retired[--gpus->retired_count]);
}

/// Gives up `block`: at once if possible, to make room for its successor.
static void retire(kiln_gpus *gpus, kiln_gpu_block *block) {
  gpus->retired = kiln_session_extend(&gpus->session, gpus->retired,
                                      &gpus->retired_capacity,
                                      gpus->retired_count, sizeof *block);
  if (!kiln_session_ok(&gpus->session))
    return;
  gpus->retired[gpus->retired_count++] = *block;
  *block = (kiln_gpu_block){0};
  for (int64_t i = 0; i < gpus->channel_count; ++i)
    if (gpus->channels[i].step != KILN_NOTHING_LEFT)
      return;
  kiln_gpus_free_retired(gpus);
}

static void grow(kiln_gpus *gpus, kiln_queue *queue, kiln_gpu_block *block,
                 int64_t bytes) {
  kiln_session *session = &gpus->session;
  // Growing waits for the GPU, so a tensor that grows round a loop must not
  // cause it on each trip.
  int64_t ample =
      block->capacity +
      (block->capacity < MAX_SPARE_BYTES ? block->capacity : MAX_SPARE_BYTES);
  // Keep the block if no GPU could hold its successor.
  if (block->data && bytes <= KILN_MAX_BYTES)
    retire(gpus, block);
  kiln_session_use(session, queue->device->context);
  kiln_cu_pointer data = 0;
  if (kiln_session_ok(session) && ample > bytes &&
      session->driver.allocate(&data, ample) == KILN_CUDA_SUCCESS)
    *block = (kiln_gpu_block){queue, data, ample};
  else if ((data = kiln_session_allocate(session, queue->device->ordinal, bytes,
                                         "the workspace")))
    *block = (kiln_gpu_block){queue, data, bytes};
}

int kiln_gpus_reserve(kiln_gpus *gpus, int64_t gpu, int64_t slot, int64_t bytes,
                      void **data) {
  kiln_session *session = &gpus->session;
  int64_t index = slot * gpus->model->gpu->gpu_count + gpu;
  gpus->slots = kiln_session_extend(session, gpus->slots, &gpus->slot_count,
                                    index, sizeof(kiln_gpu_block));
  if (!kiln_session_ok(session))
    return session->status;
  kiln_gpu_block *block = &gpus->slots[index];
  if (!block->data || bytes > block->capacity)
    grow(gpus, kiln_queue_of(gpus, gpu), block, bytes);
  *data = (void *)(uintptr_t)block->data;
  return session->status;
}

//===----------------------------------------------------------------------===//
// Variables
//===----------------------------------------------------------------------===//

static void fill(kiln_session *session, const kiln_queue *queue,
                 kiln_cu_pointer data, const kiln_abi_variable *variable) {
  int64_t bytes = kiln_variable_bytes(variable), done = variable->initial_bytes;
  const unsigned char *first = variable->initial;
  if (bytes == 0 || done == 0)
    return;
  if (memcmp(first, first + 1, done - 1) == 0) {
    KILN_CU(session, fill, data, *first, bytes, queue->compute);
    return;
  }
  KILN_CU(session, upload, data, first, done, queue->compute);
  for (; done < bytes; done *= 2)
    KILN_CU(session, copy, data + done, data,
            done < bytes - done ? done : bytes - done, queue->compute);
}

/// The room that variable `index` takes on the GPU of `queue`.
static int64_t get_room(const kiln_gpus *gpus, const kiln_queue *queue,
                        int64_t index) {
  const kiln_abi_variable *variable = gpus->model->variables[index];
  int64_t device = variable->tensor->device;
  if (device < 0 || kiln_queue_of(gpus, device) != queue)
    return 0;
  int64_t bytes = kiln_variable_bytes(variable);
  return kiln_align(bytes ? bytes : 1, KILN_GPU_ALIGNMENT);
}

static void init_variables(kiln_gpus *gpus, kiln_queue *queue,
                           void **addresses) {
  kiln_session *session = &gpus->session;
  const kiln_model *model = gpus->model;
  int64_t total = 0;
  for (int64_t i = 0; i < model->variable_count && total <= KILN_MAX_BYTES; ++i)
    total += get_room(gpus, queue, i);
  if (total == 0)
    return;
  kiln_session_use(session, queue->device->context);
  queue->variables = kiln_session_allocate(session, queue->device->ordinal,
                                           total, "the variables");
  kiln_cu_pointer next = queue->variables;
  for (int64_t i = 0; kiln_session_ok(session) && i < model->variable_count;
       ++i) {
    int64_t room = get_room(gpus, queue, i);
    if (room == 0)
      continue;
    fill(session, queue, next, model->variables[i]);
    addresses[i] = (void *)(uintptr_t)next;
    next += room;
  }
  KILN_CU(session, synchronize_stream, queue->compute);
}

void kiln_gpus_init_variables(kiln_gpus *gpus, void **addresses) {
  for (int i = 0; i < gpus->program->device_count; ++i)
    init_variables(gpus, &gpus->queues[i], addresses);
}

/// Makes the GPU current, and returns the stream that its variables change on.
static kiln_cu_stream begin_access(kiln_gpus *gpus, int64_t gpu) {
  kiln_queue *queue = kiln_queue_of(gpus, gpu);
  kiln_queue_begin(&gpus->session, queue);
  return queue->compute;
}

int kiln_gpus_read(kiln_gpus *gpus, int64_t gpu, void *target,
                   const void *source, int64_t bytes) {
  if (kiln_driver_is_inherited())
    return kiln_refuse_inherited_driver();
  kiln_session *session = &gpus->session;
  kiln_cu_stream stream = begin_access(gpus, gpu);
  if (KILN_CU(session, download, target, kiln_device_pointer(source), bytes,
              stream))
    KILN_CU(session, synchronize_stream, stream);
  return kiln_session_finish(session);
}

int kiln_gpus_write(kiln_gpus *gpus, int64_t gpu, void *target,
                    const void *source, int64_t bytes) {
  if (kiln_driver_is_inherited())
    return kiln_refuse_inherited_driver();
  kiln_session *session = &gpus->session;
  kiln_cu_stream stream = begin_access(gpus, gpu);
  if (KILN_CU(session, upload, kiln_device_pointer(target), source, bytes,
              stream))
    KILN_CU(session, synchronize_stream, stream);
  return kiln_session_finish(session);
}
