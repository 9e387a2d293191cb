//===- profile.c - Starting, reading and saving a profile -----------------===//

#include "../core/error.h"
#include "../core/instance.h"
#include "../cpu/event.h"
#include "format.h"
#include "replace.h"
#include "text.h"

#include <inttypes.h>
#include <stdlib.h>

static int start(kiln_instance *instance, int64_t trace_length) {
  const kiln_model *model = instance->model;
  const kiln_abi_profile *profile =
      model->abi_version >= 2 ? model->profile : NULL;
  if (!profile)
    return kiln_fail(KILN_UNSUPPORTED,
                     "model '%s' cannot time its kernels; compile it with "
                     "--profile",
                     model->name);
  if (trace_length < 0 || trace_length > INT32_MAX)
    return kiln_fail(KILN_INVALID_ARGUMENT,
                     "the length of a trace must be from 0 to %d, not %" PRId64,
                     INT32_MAX, trace_length);
  size_t bytes = sizeof(kiln_profiler) +
                 profile->row_count * sizeof(kiln_kernel_profile) +
                 trace_length * sizeof(kiln_trace_event);
  kiln_profiler *profiler = calloc(1, bytes);
  if (!profiler)
    return kiln_fail_allocation("a profile", (int64_t)bytes);
  for (int64_t i = 0; i < profile->row_count; ++i) {
    const kiln_abi_profile_row *row = profile->rows[i];
    profiler->rows[i] = (kiln_kernel_profile){.entry = row->entry,
                                              .kernel = row->kernel,
                                              .shape = row->shape,
                                              .nodes = row->nodes};
  }
  profiler->events = (kiln_trace_event *)(profiler->rows + profile->row_count);
  profiler->event_capacity = trace_length;
  profiler->is_recording = true;
  profiler->origin = kiln_read_clock();
  free(instance->profiler);
  instance->profiler = profiler;
  return KILN_OK;
}

int kiln_profile_start(kiln_instance *instance, int64_t trace_length) {
  int status = kiln_enter(instance);
  if (status != KILN_OK)
    return status;
  return kiln_leave(instance, start(instance, trace_length));
}

/// As kiln_enter, for an instance that must have a profile.
static int enter_profile(kiln_instance *instance) {
  int status = kiln_enter(instance);
  if (status != KILN_OK || instance->profiler)
    return status;
  return kiln_leave(instance,
                    kiln_fail(KILN_INVALID_ARGUMENT,
                              "there is no profile; call kiln_profile_start"));
}

int kiln_profile_stop(kiln_instance *instance) {
  int status = enter_profile(instance);
  if (status != KILN_OK)
    return status;
  instance->profiler->is_recording = false;
  return kiln_leave(instance, KILN_OK);
}

int kiln_profile_kernel(kiln_instance *instance, int64_t index,
                        const kiln_kernel_profile **kernel) {
  if (!kernel)
    return kiln_fail(KILN_INVALID_ARGUMENT, "the place for the result is NULL");
  *kernel = NULL;
  if (index < 0)
    return kiln_fail(KILN_INVALID_ARGUMENT, "there is no kernel %" PRId64,
                     index);
  int status = enter_profile(instance);
  if (status != KILN_OK)
    return status;
  if (index < instance->model->profile->row_count)
    *kernel = &instance->profiler->rows[index];
  return kiln_leave(instance, KILN_OK);
}

static void put_text(const char *key, const char *text, kiln_text *out) {
  kiln_text_add(out, "\"%s\":", key);
  kiln_text_add_string(out, text);
  kiln_text_add(out, ",");
}

/// Not with "%f", whose decimal point is the locale's.
static void put_microseconds(const char *key, int64_t nanoseconds,
                             kiln_text *out) {
  kiln_text_add(out, "\"%s\":%" PRId64 ".%03d,", key, nanoseconds / 1000,
                (int)(nanoseconds % 1000));
}

/// Writes the Trace Event Format, with a complete event for each run.
static void put_trace(const kiln_instance *instance, kiln_text *out) {
  const kiln_profiler *profiler = instance->profiler;
  kiln_text_add(out, "{\"traceEvents\":[\n{\"ph\":\"M\",\"pid\":1,\"tid\":1,"
                     "\"name\":\"thread_name\",\"args\":{\"name\":");
  kiln_text_add_string(out, instance->model->name);
  kiln_text_add(out, "}}");
  for (int64_t i = 0; i < profiler->event_count; ++i) {
    const kiln_trace_event *event = &profiler->events[i];
    const kiln_kernel_profile *row = &profiler->rows[event->row];
    kiln_text_add(out, ",\n{\"ph\":\"X\",\"pid\":1,\"tid\":1,");
    put_text("name", row->kernel, out);
    put_text("cat", row->entry, out);
    put_microseconds("ts", event->start, out);
    put_microseconds("dur", event->duration, out);
    kiln_text_add(out, "\"args\":{");
    put_text("nodes", row->nodes, out);
    put_text("shape", row->shape, out);
    kiln_text_add(out, "\"flops\":%" PRId64 ",\"bytes\":%" PRId64 "}}",
                  event->flops, event->bytes);
  }
  kiln_text_add(out, "\n]}\n");
}

static int save_trace(const kiln_instance *instance, const char *path) {
  kiln_text text = {0};
  put_trace(instance, &text);
  int status =
      text.has_failed
          ? kiln_fail_file_memory(path)
          : kiln_replace_file(path, &(kiln_span){text.data, text.bytes}, 1);
  free(text.data);
  return status;
}

int kiln_profile_save_trace(kiln_instance *instance, const char *path) {
  if (!path || !*path)
    return kiln_fail(KILN_INVALID_ARGUMENT, "the path is NULL or empty");
  int status = enter_profile(instance);
  if (status != KILN_OK)
    return status;
  return kiln_leave(instance, save_trace(instance, path));
}
