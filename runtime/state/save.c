//===- save.c - Writing variables to a file -------------------------------===//

#include "../core/error.h"
#include "../core/instance.h"
#include "access.h"
#include "format.h"
#include "replace.h"
#include "text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/// A file in the making. The first part is the header with its length.
typedef struct contents {
  bool is_checkpoint;
  kiln_span *parts;
  int64_t part_count;
  kiln_text header;
  /// Where the checksum's digits are in the header.
  int64_t checksum_offset;
  /// A table of where each variable is on the host, and then copies of those
  /// that live on GPUs.
  kiln_buffer values;
} contents;

static bool holds(const contents *file, const kiln_abi_variable *variable) {
  return file->is_checkpoint || !variable->is_internal;
}

static bool must_fetch(const contents *file, const kiln_model *model,
                       int64_t index) {
  return holds(file, model->variables[index]) &&
         kiln_variable_device(model, index) != KILN_ABI_HOST;
}

/// Fills in `file->values`. Returns a status.
static int fetch_values(contents *file, kiln_instance *instance) {
  const kiln_model *model = instance->model;
  int64_t table = model->variable_count * (int64_t)sizeof(void *);
  int64_t total = table;
  for (int64_t i = 0; i < model->variable_count; ++i)
    if (must_fetch(file, model, i))
      total += kiln_variable_bytes(model->variables[i]);
  if (!kiln_buffer_reserve(&file->values, total))
    return kiln_fail_allocation("a copy of the variables", total);

  void **values = (void **)file->values.data;
  int status = KILN_OK;
  for (int64_t i = 0, next = table;
       status == KILN_OK && i < model->variable_count; ++i) {
    values[i] = instance->variables.data[i];
    // Only a checkpoint can say that a weight has no value.
    if (!file->is_checkpoint)
      status = kiln_check_flag(instance, i);
    if (status == KILN_OK && must_fetch(file, model, i)) {
      values[i] = file->values.data + next;
      next += kiln_variable_bytes(model->variables[i]);
      status = kiln_get_variable(instance, i, values[i]);
    }
  }
  return status;
}

static void put_metadata(contents *file, const char *note, kiln_text *out) {
  kiln_text_add(out,
                "\"" KILN_METADATA_KEY "\":{\"" KILN_VERSION_KEY
                "\":\"%d\",\"" KILN_CHECKSUM_KEY "\":\"",
                KILN_CHECKPOINT_VERSION);
  file->checksum_offset = out->bytes;
  kiln_text_add(out, "%0*d\",\"" KILN_NOTE_KEY "\":", KILN_CHECKSUM_DIGITS, 0);
  kiln_text_add_string(out, note ? note : "");
  kiln_text_add(out, "}");
}

static void put_tensor(const kiln_abi_tensor *tensor, int64_t begin,
                       int64_t end, kiln_text *out) {
  kiln_text_add_string(out, tensor->name);
  kiln_text_add(out, ":{\"dtype\":\"%s\",\"shape\":[",
                kiln_format_type_name((kiln_type)tensor->type));
  for (int64_t axis = 0; axis < tensor->rank; ++axis)
    kiln_text_add(out, "%s%" PRId64, axis ? "," : "", tensor->shape[axis]);
  kiln_text_add(out, "],\"data_offsets\":[%" PRId64 ",%" PRId64 "]}", begin,
                end);
}

static void put_tensors(contents *file, const kiln_instance *instance,
                        kiln_text *out) {
  // The format allows no gaps, so wider types go first to stay aligned.
  int64_t offset = 0;
  for (int width = 8; width > 0; width /= 2) {
    for (int64_t i = 0; i < instance->model->variable_count; ++i) {
      const kiln_abi_variable *variable = instance->model->variables[i];
      if (kiln_type_size((kiln_type)variable->tensor->type) != width ||
          !holds(file, variable))
        continue;
      if (file->is_checkpoint || file->part_count > 1)
        kiln_text_add(out, ",");
      int64_t bytes = kiln_variable_bytes(variable);
      put_tensor(variable->tensor, offset, offset + bytes, out);
      offset += bytes;
      file->parts[file->part_count++] =
          (kiln_span){((void **)file->values.data)[i], bytes};
    }
  }
}

/// Fills in `file`, all but the checksum. Returns false if there is no memory.
static bool lay_out(contents *file, const kiln_instance *instance,
                    const char *note) {
  file->parts = calloc(instance->model->variable_count + 1, sizeof(kiln_span));
  if (!file->parts)
    return false;
  file->part_count = 1;
  kiln_text *out = &file->header;
  kiln_text_add(out, "%*s{", KILN_LENGTH_BYTES, "");
  if (file->is_checkpoint)
    put_metadata(file, note, out);
  put_tensors(file, instance, out);
  kiln_text_add(out, "}");
  kiln_text_add(out, "%*s", (int)(-out->bytes & 7), "");
  if (out->has_failed)
    return false;
  uint64_t length = out->bytes - KILN_LENGTH_BYTES;
  memcpy(out->data, &length, sizeof length);
  file->parts[0] = (kiln_span){out->data, out->bytes};
  return true;
}

static void set_checksum(contents *file) {
  kiln_crc crc;
  kiln_crc_init(&crc);
  for (int64_t i = 0; i < file->part_count; ++i)
    kiln_crc_add(&crc, file->parts[i].data, file->parts[i].bytes);
  char digits[KILN_CHECKSUM_DIGITS + 1];
  snprintf(digits, sizeof digits, "%08" PRIx32, crc.value);
  memcpy(file->header.data + file->checksum_offset, digits,
         KILN_CHECKSUM_DIGITS);
}

static int write_file(contents *file, kiln_instance *instance, const char *path,
                      const char *note) {
  if (kiln_look_up_variable(instance->model, KILN_METADATA_KEY) >= 0)
    return kiln_fail(KILN_UNSUPPORTED,
                     "a safetensors file cannot hold a variable called "
                     "'" KILN_METADATA_KEY "'; rename it in the model");
  int status = fetch_values(file, instance);
  if (status != KILN_OK)
    return status;
  if (!lay_out(file, instance, note))
    return kiln_fail_file_memory(path);
  if (file->is_checkpoint)
    set_checksum(file);
  return kiln_replace_file(path, file->parts, file->part_count);
}

static int save(kiln_instance *instance, const char *path, bool is_checkpoint,
                const char *note) {
  if (!path || !*path)
    return kiln_fail(KILN_INVALID_ARGUMENT, "the path is NULL or empty");
  int status = kiln_enter(instance);
  if (status != KILN_OK)
    return status;
  contents file = {.is_checkpoint = is_checkpoint};
  status = write_file(&file, instance, path, note);
  kiln_buffer_free(&file.values);
  free(file.header.data);
  free(file.parts);
  return kiln_leave(instance, status);
}

int kiln_save(kiln_instance *instance, const char *path) {
  return save(instance, path, true, NULL);
}

int kiln_save_with_note(kiln_instance *instance, const char *path,
                        const char *note) {
  return save(instance, path, true, note);
}

int kiln_save_weights(kiln_instance *instance, const char *path) {
  return save(instance, path, false, NULL);
}
