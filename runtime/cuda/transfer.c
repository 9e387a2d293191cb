//===- transfer.c - Copies between devices --------------------------------===//
//
// A copy may happen at any time from its `send` to its `recv`. A large one goes
// on a stream of its own, to overlap the kernels between the two. A small one
// goes on the kernels' stream at the end where it is least likely to split
// their graph: an upload at its `send`, and a download at its `recv`.
//
//===----------------------------------------------------------------------===//

#include "state.h"

#include <string.h>

/// Pinned memory cannot be paged out, so a larger download goes without.
enum { MAX_PINNED_BYTES = 64 << 20 };

bool kiln_is_on_device(kiln_gpus *gpus, const void *data) {
  if (!gpus->takes_device_pointers || !data)
    return false;
  kiln_session *session = &gpus->session;
  kiln_session_use(session, gpus->queues[0].device->context);
  unsigned type = 0;
  kiln_cu_result result = session->driver.get_pointer_attribute(
      &type, KILN_CU_POINTER_ATTRIBUTE_MEMORY_TYPE, kiln_device_pointer(data));
  // That is what the driver says of ordinary memory, which it does not know.
  return result != KILN_CUDA_ERROR_INVALID_VALUE &&
         kiln_session_check(session, result,
                            offsetof(kiln_cu_driver, get_pointer_attribute)) &&
         type == KILN_CU_MEMORYTYPE_DEVICE;
}

/// The queue of the GPU that `data` is on, or null for the host.
static kiln_queue *locate(kiln_gpus *gpus, int64_t device, const void *data) {
  if (device == KILN_ABI_CALLER)
    return kiln_is_on_device(gpus, data) ? gpus->queues : NULL;
  return device == KILN_ABI_HOST ? NULL : kiln_queue_of(gpus, device);
}

void kiln_channel_free(kiln_gpus *gpus, kiln_channel *channel) {
  if (!channel->pinned)
    return;
  kiln_session_use(&gpus->session, gpus->queues[0].device->context);
  gpus->session.driver.free_pinned(channel->pinned);
  channel->pinned = NULL;
  channel->pinned_bytes = 0;
}

/// Returns whether the channel has pinned memory for its download.
static bool pin(kiln_gpus *gpus, kiln_channel *channel) {
  if (channel->bytes <= channel->pinned_bytes)
    return true;
  if (channel->bytes > MAX_PINNED_BYTES)
    return false;
  int64_t bytes = 4096;
  while (bytes < channel->bytes)
    bytes *= 2;
  kiln_channel_free(gpus, channel);
  kiln_session_use(&gpus->session, gpus->queues[0].device->context);
  channel->pinned = kiln_allocate_pinned(&gpus->session, bytes);
  channel->pinned_bytes = channel->pinned ? bytes : 0;
  return channel->pinned != NULL;
}

/// Returns an event that follows all that `queue` has been asked to do.
static kiln_cu_event mark_kernels(kiln_session *session, kiln_queue *queue,
                                  int64_t index) {
  kiln_queue_flush(session, queue);
  return kiln_queue_mark(session, queue, index, queue->compute);
}

/// Puts all that `queue` is asked from now on after `event`.
static void hold_kernels(kiln_session *session, kiln_queue *queue,
                         kiln_cu_event event) {
  kiln_queue_flush(session, queue);
  KILN_CU(session, wait_for_event, queue->compute, event, 0);
}

/// Copies on the kernels' stream, but outside their graph, which must not hold
/// an address of the caller's.
static void copy_directly(kiln_session *session, const kiln_channel *channel) {
  kiln_queue_flush(session, channel->to);
  KILN_CU(session, copy, kiln_device_pointer(channel->target),
          kiln_device_pointer(channel->source), channel->bytes,
          channel->to->compute);
}

static void download(kiln_session *session, const kiln_channel *channel,
                     void *target, kiln_cu_stream stream) {
  KILN_CU(session, download, target, kiln_device_pointer(channel->source),
          channel->bytes, stream);
}

//===----------------------------------------------------------------------===//
// Sending
//===----------------------------------------------------------------------===//

static kiln_transfer_step start_upload(kiln_session *session,
                                       kiln_channel *channel, int64_t index) {
  if (channel->bytes > KILN_SMALL_TRANSFER) {
    // Staging keeps the host busy, so it waits until the kernels that it is to
    // overlap have been started.
    channel->event = mark_kernels(session, channel->to, index);
    return KILN_UPLOAD_LEFT;
  }
  kiln_queue_flush(session, channel->to);
  kiln_ring_upload(session, &channel->to->small_ring,
                   kiln_device_pointer(channel->target), channel->source,
                   channel->bytes);
  return KILN_NOTHING_LEFT;
}

static kiln_transfer_step start_download(kiln_gpus *gpus, kiln_channel *channel,
                                         int64_t index) {
  kiln_session *session = &gpus->session;
  kiln_queue *queue = channel->from;
  bool is_pinned = pin(gpus, channel);
  if (is_pinned && channel->bytes <= KILN_SMALL_TRANSFER)
    return KILN_SMALL_DOWNLOAD_LEFT;
  channel->event = mark_kernels(session, queue, index);
  if (!is_pinned)
    return KILN_UNSTAGED_DOWNLOAD_LEFT;
  KILN_CU(session, wait_for_event, queue->download, channel->event, 0);
  download(session, channel, channel->pinned, queue->download);
  kiln_queue_mark(session, queue, index, queue->download);
  return KILN_DOWNLOADING;
}

static kiln_transfer_step start_between_gpus(kiln_session *session,
                                             kiln_channel *channel,
                                             int64_t index) {
  kiln_queue *to = channel->to, *from = channel->from;
  kiln_cu_event written = mark_kernels(session, from, index);
  kiln_cu_event vacated = mark_kernels(session, to, index);
  KILN_CU(session, wait_for_event, to->upload, written, 0);
  KILN_CU(session, wait_for_event, to->upload, vacated, 0);
  KILN_CU(session, copy_to_peer, kiln_device_pointer(channel->target),
          to->device->context, kiln_device_pointer(channel->source),
          from->device->context, channel->bytes, to->upload);
  channel->event = kiln_queue_mark(session, to, index, to->upload);
  return KILN_BETWEEN_GPUS;
}

void kiln_gpus_send(kiln_gpus *gpus, int64_t index, int64_t target_device,
                    void *target, int64_t source_device, const void *source,
                    int64_t bytes) {
  kiln_session *session = &gpus->session;
  gpus->channels =
      kiln_session_extend(session, gpus->channels, &gpus->channel_count, index,
                          sizeof(kiln_channel));
  if (!kiln_session_ok(session) || bytes <= 0)
    return;
  kiln_channel *channel = &gpus->channels[index];
  channel->to = locate(gpus, target_device, target);
  channel->from = locate(gpus, source_device, source);
  channel->target = target;
  channel->source = source;
  channel->bytes = bytes;
  if (!kiln_session_ok(session))
    return;

  if (!channel->to && !channel->from)
    memcpy(target, source, bytes);
  else if (!channel->from)
    channel->step = start_upload(session, channel, index);
  else if (!channel->to)
    channel->step = start_download(gpus, channel, index);
  else if (channel->to != channel->from)
    channel->step = start_between_gpus(session, channel, index);
  else if (target_device == KILN_ABI_CALLER)
    channel->step = KILN_COPY_LEFT;
  else if (source_device == KILN_ABI_CALLER)
    copy_directly(session, channel);
  else // Two of the model's GPUs share one of the machine's.
    kiln_commands_copy(session, &channel->to->commands, target, source, bytes);
}

//===----------------------------------------------------------------------===//
// Receiving
//===----------------------------------------------------------------------===//

static void finish_upload(kiln_session *session, const kiln_channel *channel,
                          int64_t index) {
  kiln_queue *queue = channel->to;
  kiln_queue_flush(session, queue);
  KILN_CU(session, wait_for_event, queue->upload, channel->event, 0);
  kiln_ring_upload(session, &queue->large_ring,
                   kiln_device_pointer(channel->target), channel->source,
                   channel->bytes);
  hold_kernels(session, queue,
               kiln_queue_mark(session, queue, index, queue->upload));
}

/// Does every small download from `queue`, so that one wait serves them all.
static void download_small(kiln_gpus *gpus, const kiln_queue *queue) {
  for (int64_t i = 0; i < gpus->channel_count; ++i) {
    kiln_channel *channel = &gpus->channels[i];
    if (channel->step == KILN_SMALL_DOWNLOAD_LEFT && channel->from == queue) {
      download(&gpus->session, channel, channel->pinned, queue->compute);
      channel->step = KILN_DOWNLOADED;
    }
  }
  KILN_CU(&gpus->session, synchronize_stream, queue->compute);
}

static void finish_download(kiln_gpus *gpus, kiln_channel *channel) {
  kiln_session *session = &gpus->session;
  const kiln_queue *queue = channel->from;
  if (channel->step != KILN_DOWNLOADED) {
    kiln_gpus_flush(gpus);
    kiln_session_use(session, queue->device->context);
  }
  if (channel->step == KILN_UNSTAGED_DOWNLOAD_LEFT) {
    KILN_CU(session, wait_for_event, queue->download, channel->event, 0);
    download(session, channel, channel->target, queue->download);
    KILN_CU(session, synchronize_stream, queue->download);
    return;
  }
  if (channel->step == KILN_SMALL_DOWNLOAD_LEFT)
    download_small(gpus, queue);
  else if (channel->step == KILN_DOWNLOADING)
    KILN_CU(session, synchronize_event, channel->event);
  if (kiln_session_ok(session))
    memcpy(channel->target, channel->pinned, channel->bytes);
}

int kiln_gpus_recv(kiln_gpus *gpus, int64_t index) {
  kiln_session *session = &gpus->session;
  if (!kiln_session_ok(session))
    return session->status;
  kiln_channel *channel = &gpus->channels[index];
  switch (channel->step) {
  case KILN_NOTHING_LEFT:
    break;
  case KILN_COPY_LEFT:
    copy_directly(session, channel);
    break;
  case KILN_UPLOAD_LEFT:
    finish_upload(session, channel, index);
    break;
  case KILN_BETWEEN_GPUS:
    hold_kernels(session, channel->from, channel->event);
    hold_kernels(session, channel->to, channel->event);
    break;
  case KILN_SMALL_DOWNLOAD_LEFT:
  case KILN_UNSTAGED_DOWNLOAD_LEFT:
  case KILN_DOWNLOADING:
  case KILN_DOWNLOADED:
    finish_download(gpus, channel);
    break;
  }
  channel->step = KILN_NOTHING_LEFT;
  return session->status;
}
