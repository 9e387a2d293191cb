//===- save.c - Writing variables to a file -------------------------------===//

#define _POSIX_C_SOURCE 200809L

#include "../core/error.h"
#include "../core/instance.h"
#include "access.h"
#include "format.h"
#include "replace.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/// A file in the making. The first part is the header with its length.
typedef struct contents {
  bool is_checkpoint;
  kiln_span *parts;
  int64_t part_count;
  char *header;
  size_t header_bytes;
  /// Where the checksum's digits are in the header.
  long checksum_offset;
} contents;

static void put_string(const char *text, FILE *out) {
  fputc('"', out);
  for (; *text; ++text) {
    if ((unsigned char)*text < ' ')
      fprintf(out, "\\u%04x", *text);
    else
      fprintf(out, *text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
  }
  fputc('"', out);
}

static void put_metadata(contents *file, const char *note, FILE *out) {
  fprintf(out,
          "\"" KILN_METADATA_KEY "\":{\"" KILN_VERSION_KEY
          "\":\"%d\",\"" KILN_CHECKSUM_KEY "\":\"",
          KILN_CHECKPOINT_VERSION);
  file->checksum_offset = ftell(out);
  fprintf(out, "%0*d\",\"" KILN_NOTE_KEY "\":", KILN_CHECKSUM_DIGITS, 0);
  put_string(note ? note : "", out);
  fputc('}', out);
}

static void put_tensor(const kiln_abi_tensor *tensor, int64_t begin,
                       int64_t end, FILE *out) {
  put_string(tensor->name, out);
  fprintf(out, ":{\"dtype\":\"%s\",\"shape\":[",
          kiln_format_type_name((kiln_type)tensor->type));
  for (int64_t axis = 0; axis < tensor->rank; ++axis)
    fprintf(out, "%s%" PRId64, axis ? "," : "", tensor->shape[axis]);
  fprintf(out, "],\"data_offsets\":[%" PRId64 ",%" PRId64 "]}", begin, end);
}

static void put_tensors(contents *file, const kiln_instance *instance,
                        FILE *out) {
  // The format allows no gaps, so wider types go first to stay aligned.
  int64_t offset = 0;
  for (int width = 8; width > 0; width /= 2) {
    for (int64_t i = 0; i < instance->model->variable_count; ++i) {
      const kiln_abi_variable *variable = instance->model->variables[i];
      if (kiln_type_size((kiln_type)variable->tensor->type) != width ||
          (variable->is_internal && !file->is_checkpoint))
        continue;
      if (file->is_checkpoint || file->part_count > 1)
        fputc(',', out);
      int64_t bytes = kiln_variable_bytes(variable);
      put_tensor(variable->tensor, offset, offset + bytes, out);
      offset += bytes;
      file->parts[file->part_count++] =
          (kiln_span){instance->variables.data[i], bytes};
    }
  }
}

/// Fills in `file`, all but the checksum. Returns false if there is no memory.
static bool lay_out(contents *file, const kiln_instance *instance,
                    const char *note) {
  file->parts = calloc(instance->model->variable_count + 1, sizeof(kiln_span));
  file->part_count = 1;
  FILE *out =
      file->parts ? open_memstream(&file->header, &file->header_bytes) : NULL;
  if (!out)
    return false;
  fprintf(out, "%*s{", KILN_LENGTH_BYTES, "");
  if (file->is_checkpoint)
    put_metadata(file, note, out);
  put_tensors(file, instance, out);
  fputc('}', out);
  fprintf(out, "%*s", (int)(-ftell(out) & 7), "");
  bool failed = ferror(out);
  if (fclose(out) != 0 || failed || !file->header)
    return false;
  uint64_t length = file->header_bytes - KILN_LENGTH_BYTES;
  memcpy(file->header, &length, sizeof length);
  file->parts[0] = (kiln_span){file->header, (int64_t)file->header_bytes};
  return true;
}

static void set_checksum(contents *file) {
  kiln_crc crc;
  kiln_crc_init(&crc);
  for (int64_t i = 0; i < file->part_count; ++i)
    kiln_crc_add(&crc, file->parts[i].data, file->parts[i].bytes);
  char digits[KILN_CHECKSUM_DIGITS + 1];
  snprintf(digits, sizeof digits, "%08" PRIx32, crc.value);
  memcpy(file->header + file->checksum_offset, digits, KILN_CHECKSUM_DIGITS);
}

static int save(kiln_instance *instance, const char *path, bool is_checkpoint,
                const char *note) {
  if (!path || !*path)
    return kiln_fail(KILN_INVALID_ARGUMENT, "the path is NULL or empty");
  int status = kiln_enter(instance);
  if (status != KILN_OK)
    return status;
  contents file = {.is_checkpoint = is_checkpoint};
  if (kiln_look_up_variable(instance->model, KILN_METADATA_KEY) >= 0) {
    status = kiln_fail(KILN_UNSUPPORTED,
                       "a safetensors file cannot hold a variable called "
                       "'" KILN_METADATA_KEY "'; rename it in the model");
  } else if (lay_out(&file, instance, note)) {
    if (is_checkpoint)
      set_checksum(&file);
    status = kiln_replace_file(path, file.parts, file.part_count);
  } else {
    status = kiln_fail(KILN_OUT_OF_MEMORY, "out of memory for '%s'", path);
  }
  free(file.header);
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
