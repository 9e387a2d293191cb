//===- queue.c - An instance's streams on one GPU -------------------------===//

#include "queue.h"

#include "../core/buffer.h"

#include <stdlib.h>
#include <string.h>

enum { LARGE_SEGMENT_BYTES = 1 << 20 };

static kiln_cu_stream create_stream(kiln_session *session, unsigned flags) {
  kiln_cu_stream stream = NULL;
  return KILN_CU(session, create_stream, &stream, flags) ? stream : NULL;
}

static void check_stream(kiln_session *session, const kiln_device *device,
                         kiln_cu_stream stream) {
  kiln_cu_context context = NULL;
  if (KILN_CU(session, get_stream_context, stream, &context) &&
      context != device->context)
    kiln_session_fail(session, KILN_INVALID_ARGUMENT,
                      "the stream is not in the primary context of GPU %d; "
                      "choose its GPU with kiln_options_set_gpu",
                      device->ordinal);
}

void kiln_queue_init(kiln_session *session, kiln_queue *queue,
                     const kiln_abi_gpu *gpu, const kiln_device *device,
                     const kiln_cu_stream *stream, bool follows_default) {
  kiln_session_use(session, device->context);
  queue->device = device;
  queue->owns_compute = !stream;
  if (stream) {
    check_stream(session, device, *stream);
    queue->compute = *stream;
  } else {
    queue->compute = create_stream(
        session, follows_default ? 0 : KILN_CU_STREAM_NON_BLOCKING);
  }
  queue->upload = create_stream(session, KILN_CU_STREAM_NON_BLOCKING);
  queue->download = create_stream(session, KILN_CU_STREAM_NON_BLOCKING);
  queue->small_ring = (kiln_ring){.stream = queue->compute,
                                  .segment_bytes = KILN_SMALL_TRANSFER};
  queue->large_ring = (kiln_ring){.stream = queue->upload,
                                  .segment_bytes = LARGE_SEGMENT_BYTES};
  kiln_commands_init(session, &queue->commands);
  queue->commands.gpu = gpu;
  queue->commands.device = device;
  queue->commands.stream = queue->compute;
  const char *graphs = getenv("KILN_CUDA_GRAPHS");
  queue->commands.uses_graphs = !graphs || strcmp(graphs, "0") != 0;
}

static void destroy_events(kiln_session *session, const kiln_cu_event *events,
                           int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    if (events[i])
      session->driver.destroy_event(events[i]);
}

static void free_ring(kiln_session *session, kiln_ring *ring) {
  destroy_events(session, ring->read, KILN_RING_SEGMENTS);
  if (ring->data)
    session->driver.free_pinned(ring->data);
}

void kiln_queue_free(kiln_session *session, kiln_queue *queue) {
  kiln_commands_forget(session, &queue->commands);
  free(queue->commands.pending.words);
  free_ring(session, &queue->small_ring);
  free_ring(session, &queue->large_ring);
  destroy_events(session, queue->events, queue->event_count);
  free((void *)queue->events);
  if (queue->variables)
    session->driver.free(queue->variables);
  kiln_cu_stream streams[] = {queue->owns_compute ? queue->compute : NULL,
                              queue->upload, queue->download};
  for (int i = 0; i < 3; ++i)
    if (streams[i])
      session->driver.destroy_stream(streams[i]);
}

void kiln_queue_begin(kiln_session *session, const kiln_queue *queue) {
  kiln_session_use(session, queue->device->context);
  // A captured call would replay without the host's share of the work.
  int capture = KILN_CU_STREAM_CAPTURE_STATUS_NONE;
  if (!queue->owns_compute &&
      KILN_CU(session, get_capture_status, queue->compute, &capture) &&
      capture != KILN_CU_STREAM_CAPTURE_STATUS_NONE)
    kiln_session_fail(session, KILN_INVALID_ARGUMENT,
                      "the stream is being captured; end the capture first, "
                      "since an instance makes its own CUDA graphs");
}

void kiln_queue_flush(kiln_session *session, kiln_queue *queue) {
  kiln_session_use(session, queue->device->context);
  kiln_commands_flush(session, &queue->commands);
}

void kiln_queue_drain(kiln_session *session, kiln_queue *queue) {
  kiln_queue_flush(session, queue);
  if (!queue->download) // It was made last, so the queue was never used.
    return;
  KILN_CU_ALWAYS(session, synchronize_stream, queue->compute);
  KILN_CU_ALWAYS(session, synchronize_stream, queue->upload);
  KILN_CU_ALWAYS(session, synchronize_stream, queue->download);
}

/// Records `*event`, which is made first if it is null.
static void record(kiln_session *session, kiln_cu_event *event,
                   kiln_cu_stream stream) {
  kiln_cu_event made = NULL;
  if (!*event &&
      KILN_CU(session, create_event, &made, KILN_CU_EVENT_DISABLE_TIMING))
    *event = made;
  KILN_CU(session, record_event, *event, stream);
}

kiln_cu_event kiln_queue_mark(kiln_session *session, kiln_queue *queue,
                              int64_t channel, kiln_cu_stream stream) {
  kiln_session_use(session, queue->device->context);
  queue->events = (kiln_cu_event *)kiln_session_extend(
      session, (void *)queue->events, &queue->event_count, channel,
      sizeof(kiln_cu_event));
  if (!kiln_session_ok(session))
    return NULL;
  record(session, &queue->events[channel], stream);
  return queue->events[channel];
}

char *kiln_allocate_pinned(kiln_session *session, int64_t bytes) {
  void *data = NULL;
  if (!kiln_session_ok(session) ||
      session->driver.allocate_pinned(
          &data, bytes, KILN_CU_MEMHOSTALLOC_PORTABLE) != KILN_CUDA_SUCCESS)
    return NULL;
  return data;
}

/// Moves on to the next segment, once the GPU has read what it held.
static void turn(kiln_session *session, kiln_ring *ring) {
  record(session, &ring->read[ring->segment % KILN_RING_SEGMENTS],
         ring->stream);
  kiln_cu_event next = ring->read[(ring->segment + 1) % KILN_RING_SEGMENTS];
  if (next)
    KILN_CU(session, synchronize_event, next);
  if (kiln_session_ok(session)) {
    ++ring->segment;
    ring->used = 0;
  }
}

void kiln_ring_upload(kiln_session *session, kiln_ring *ring,
                      kiln_cu_pointer target, const char *source,
                      int64_t bytes) {
  int64_t size = ring->segment_bytes;
  if (!ring->data)
    ring->data = kiln_allocate_pinned(session, KILN_RING_SEGMENTS * size);
  if (!ring->data) {
    KILN_CU(session, upload, target, source, bytes, ring->stream);
    KILN_CU(session, synchronize_stream, ring->stream);
    return;
  }
  for (int64_t done = 0; done < bytes; done += size) {
    int64_t part = bytes - done < size ? bytes - done : size;
    if (ring->used + part > size)
      turn(session, ring);
    if (!kiln_session_ok(session))
      return;
    char *staged =
        ring->data + ring->segment % KILN_RING_SEGMENTS * size + ring->used;
    memcpy(staged, source + done, part);
    KILN_CU(session, upload, target + done, staged, part, ring->stream);
    ring->used += kiln_align(part, KILN_ABI_ALIGNMENT);
  }
}
