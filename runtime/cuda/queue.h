//===- queue.h - An instance's streams on one GPU -------------------------===//

#ifndef KILN_RUNTIME_CUDA_QUEUE_H
#define KILN_RUNTIME_CUDA_QUEUE_H

#include "commands.h"

enum {
  /// A transfer of at most this size goes on the kernels' stream, since the
  /// events that a second stream needs would take longer than the copy.
  KILN_SMALL_TRANSFER = 64 << 10,
  KILN_RING_SEGMENTS = 4
};

/// Pinned memory that uploads pass through. The host fills one segment while
/// the GPU reads others, and waits if it gets a whole turn ahead.
typedef struct kiln_ring {
  kiln_cu_stream stream;
  int64_t segment_bytes;
  char *data;
  /// The next free byte is `used` bytes into segment number `segment`, counted
  /// from the start without wrapping.
  int64_t segment, used;
  kiln_cu_event read[KILN_RING_SEGMENTS];
} kiln_ring;

typedef struct kiln_queue {
  const kiln_device *device;
  /// Kernels run on `compute`, which may be the caller's.
  kiln_cu_stream compute, upload, download;
  bool owns_compute;
  /// For uploads on `compute`, and on `upload`.
  kiln_ring small_ring, large_ring;
  /// One for each channel, made when first needed.
  kiln_cu_event *events;
  int64_t event_count;
  /// The instance's variables on this GPU.
  kiln_cu_pointer variables;
  kiln_commands commands;
} kiln_queue;

/// Sets up a queue of zeros, on `*stream` unless that is null. With
/// `follows_default`, kernels wait for work on the caller's default stream.
/// kiln_queue_free must follow in any case.
void kiln_queue_init(kiln_session *session, kiln_queue *queue,
                     const kiln_abi_gpu *gpu, const kiln_device *device,
                     const kiln_cu_stream *stream, bool follows_default);
void kiln_queue_free(kiln_session *session, kiln_queue *queue);

/// Makes the GPU current, and checks that the stream can take work.
void kiln_queue_begin(kiln_session *session, const kiln_queue *queue);

/// Makes the GPU current, and puts its pending commands on `compute`.
void kiln_queue_flush(kiln_session *session, kiln_queue *queue);

/// Waits for all three streams, even after a failure.
void kiln_queue_drain(kiln_session *session, kiln_queue *queue);

/// Records the event of `channel` on a stream of this queue, and returns it.
kiln_cu_event kiln_queue_mark(kiln_session *session, kiln_queue *queue,
                              int64_t channel, kiln_cu_stream stream);

/// Starts an upload in the current context. `source` is free on return.
void kiln_ring_upload(kiln_session *session, kiln_ring *ring,
                      kiln_cu_pointer target, const char *source,
                      int64_t bytes);

/// Returns pinned memory, or null if there is none, which is not a failure.
char *kiln_allocate_pinned(kiln_session *session, int64_t bytes);

#endif // KILN_RUNTIME_CUDA_QUEUE_H
