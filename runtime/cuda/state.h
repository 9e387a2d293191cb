//===- state.h - What an instance holds on its GPUs -----------------------===//

#ifndef KILN_RUNTIME_CUDA_STATE_H
#define KILN_RUNTIME_CUDA_STATE_H

#include "../core/buffer.h"
#include "gpus.h"
#include "queue.h"

/// What a transfer still has to do when its `recv` comes.
typedef enum kiln_transfer_step {
  /// Nothing, as for a small upload.
  KILN_NOTHING_LEFT,
  /// Copy to the caller's memory on the same GPU.
  KILN_COPY_LEFT,
  /// Upload, once the event has passed.
  KILN_UPLOAD_LEFT,
  /// Download on the kernels' stream, with any others like it.
  KILN_SMALL_DOWNLOAD_LEFT,
  /// Download straight to the target, once the event has passed.
  KILN_UNSTAGED_DOWNLOAD_LEFT,
  /// Wait for the event, and take the bytes from pinned memory.
  KILN_DOWNLOADING,
  /// Take the bytes from pinned memory.
  KILN_DOWNLOADED,
  /// Make both GPUs wait for the event.
  KILN_BETWEEN_GPUS
} kiln_transfer_step;

typedef struct kiln_channel {
  kiln_transfer_step step;
  /// Null for the host.
  kiln_queue *to, *from;
  void *target;
  const void *source;
  int64_t bytes;
  kiln_cu_event event;
  /// For downloads. It is kept from call to call.
  char *pinned;
  int64_t pinned_bytes;
} kiln_channel;

/// Memory that compiled code has asked for with `reserve_on_gpu`.
typedef struct kiln_gpu_block {
  kiln_queue *queue;
  kiln_cu_pointer data;
  int64_t capacity;
} kiln_gpu_block;

/// An input or output that the code needs on the host, and the caller may have
/// on a GPU.
typedef struct kiln_stand_in {
  kiln_buffer buffer;
  /// The caller's pointer, if the buffer stands in for it in this call.
  void *original;
} kiln_stand_in;

struct kiln_gpus {
  kiln_session session;
  const kiln_model *model;
  kiln_program *program;
  bool takes_device_pointers;
  /// One for each of the program's devices.
  kiln_queue *queues;
  kiln_channel *channels;
  int64_t channel_count;
  /// Slot `s` of GPU `g` is number `s * gpu_count + g`.
  kiln_gpu_block *slots;
  int64_t slot_count;
  /// Outgrown while a transfer was open, and freed when the call ends.
  kiln_gpu_block *retired;
  int64_t retired_count, retired_capacity;
  /// One for each input and output of the call, and the pointers that the code
  /// is given.
  kiln_stand_in *stand_ins;
  void **tensors;
  int64_t stand_in_count, tensor_count;
};

static inline kiln_cu_pointer kiln_device_pointer(const void *data) {
  return (uintptr_t)data;
}

static inline kiln_queue *kiln_queue_of(const kiln_gpus *gpus, int64_t gpu) {
  return &gpus->queues[gpu % gpus->program->device_count];
}

/// Whether a pointer from the caller is to a GPU's memory.
bool kiln_is_on_device(kiln_gpus *gpus, const void *data);

/// Waits for all work on all GPUs, even after a failure.
void kiln_gpus_drain(kiln_gpus *gpus);

void kiln_gpu_block_free(kiln_session *session, kiln_gpu_block *block);
void kiln_channel_free(kiln_gpus *gpus, kiln_channel *channel);

/// Frees the blocks that were outgrown, once no work is left that uses them.
void kiln_gpus_free_retired(kiln_gpus *gpus);

/// Allocates the variables that live on GPUs, gives them their first values,
/// and puts their addresses in `addresses`.
void kiln_gpus_init_variables(kiln_gpus *gpus, void **addresses);

#endif // KILN_RUNTIME_CUDA_STATE_H
