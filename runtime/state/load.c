//===- load.c - Reading variables from a file -----------------------------===//
//
// The whole file is read and checked before any variable changes. It is not
// mapped, since a file that shrank meanwhile would end the program.
//
//===----------------------------------------------------------------------===//

#define _POSIX_C_SOURCE 200809L

#include "../core/error.h"
#include "../core/instance.h"
#include "access.h"
#include "format.h"
#include "header.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct source {
  const char *path;
  kiln_buffer content;
  int64_t bytes;
  kiln_header header;
  /// What follows the header.
  const char *data;
  bool is_checkpoint;
} source;

//===----------------------------------------------------------------------===//
// The file by itself
//===----------------------------------------------------------------------===//

static int refuse(const source *file, const char *complaint) {
  return kiln_fail(KILN_BAD_FILE, "'%s' %s", file->path, complaint);
}

static int read_content(source *file, int descriptor) {
  struct stat status;
  if (fstat(descriptor, &status) != 0)
    return kiln_fail_file("read", file->path, errno);
  if (!S_ISREG(status.st_mode))
    return refuse(file, "is not a regular file");
  if (!kiln_buffer_reserve(&file->content, status.st_size))
    return kiln_fail_allocation(file->path, status.st_size);
  while (file->bytes < status.st_size) {
    ssize_t count = read(descriptor, file->content.data + file->bytes,
                         status.st_size - file->bytes);
    if (count == 0)
      break;
    if (count < 0 && errno != EINTR)
      return kiln_fail_file("read", file->path, errno);
    file->bytes += count > 0 ? count : 0;
  }
  return KILN_OK;
}

static int read_header(source *file) {
  if (file->bytes <= KILN_LENGTH_BYTES)
    return refuse(file, file->bytes ? "is cut short" : "is empty");
  const char *json = file->content.data + KILN_LENGTH_BYTES;
  if (*json != '{')
    return refuse(file, "is damaged, or is no checkpoint or safetensors file");
  uint64_t length = 0;
  memcpy(&length, file->content.data, sizeof length);
  if (length > (uint64_t)file->bytes - KILN_LENGTH_BYTES)
    return refuse(file, "is damaged or cut short in its header");
  file->data = json + length;
  int status = kiln_header_parse(&file->header, json, (int64_t)length);
  if (status == KILN_OUT_OF_MEMORY)
    return kiln_fail_allocation(file->path, (int64_t)length);
  return status == KILN_OK ? KILN_OK : refuse(file, "has a damaged header");
}

static int check_checksum(const source *file, const char *digits) {
  if (!digits || strlen(digits) != KILN_CHECKSUM_DIGITS)
    return refuse(file, "is damaged: it has no checksum");
  // The sum is taken with zeros for its own digits.
  int64_t before = KILN_LENGTH_BYTES + (digits - file->header.text);
  int64_t after = before + KILN_CHECKSUM_DIGITS;
  kiln_crc crc;
  kiln_crc_init(&crc);
  kiln_crc_add(&crc, file->content.data, before);
  kiln_crc_add(&crc, "00000000", KILN_CHECKSUM_DIGITS);
  kiln_crc_add(&crc, file->content.data + after, file->bytes - after);
  char actual[KILN_CHECKSUM_DIGITS + 1];
  snprintf(actual, sizeof actual, "%08" PRIx32, crc.value);
  if (strcmp(actual, digits) != 0)
    return refuse(file, "is damaged: its contents do not match its checksum");
  return KILN_OK;
}

static int check_integrity(source *file) {
  const char *version = kiln_header_find(&file->header, KILN_VERSION_KEY, "");
  const char *sum = kiln_header_find(&file->header, KILN_CHECKSUM_KEY, "");
  // Either key will do, so that damage to one cannot turn the checks off.
  file->is_checkpoint = version || sum;
  long number = version ? strtol(version, NULL, 10) : 0;
  if (number > KILN_CHECKPOINT_VERSION)
    return kiln_fail(KILN_UNSUPPORTED,
                     "'%s' is a checkpoint of version %ld, but this runtime "
                     "reads up to version %d; use a newer kiln",
                     file->path, number, KILN_CHECKPOINT_VERSION);
  int64_t data_bytes = file->content.data + file->bytes - file->data;
  for (int64_t i = 0; i < file->header.tensor_count; ++i)
    if (file->header.tensors[i].end > data_bytes)
      return refuse(file, "is cut short");
  return file->is_checkpoint ? check_checksum(file, sum) : KILN_OK;
}

/// Returns a status. `close_source` must follow in any case.
static int open_source(source *file, const char *path) {
  *file = (source){.path = path};
  if (!path)
    return kiln_fail(KILN_INVALID_ARGUMENT, "the path is NULL");
  // Opening a pipe would otherwise wait for a writer.
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    return kiln_fail_file("read", path, errno);
  int status = read_content(file, descriptor);
  close(descriptor);
  if (status == KILN_OK)
    status = read_header(file);
  return status == KILN_OK ? check_integrity(file) : status;
}

static void close_source(source *file) {
  kiln_header_free(&file->header);
  kiln_buffer_free(&file->content);
}

int kiln_read_note(const char *path, char *note, size_t capacity) {
  source file;
  int status = open_source(&file, path);
  if (status == KILN_OK) {
    const char *text = kiln_header_find(&file.header, KILN_NOTE_KEY, "");
    size_t bytes = text ? strlen(text) + 1 : 1;
    if (note && bytes <= capacity)
      memcpy(note, text ? text : "", bytes);
    else
      status =
          kiln_fail(KILN_INVALID_ARGUMENT,
                    "the note in '%s' needs room for %zu bytes", path, bytes);
  }
  close_source(&file);
  return status;
}

//===----------------------------------------------------------------------===//
// The file and the model
//===----------------------------------------------------------------------===//

#define OTHER_MODEL "'%s' was saved from another model or optimizer: "

enum { DESCRIPTION_BYTES = 256 };

/// Writes "F32[2, 3]", cut short if it does not fit.
static void describe(const char *type, const int64_t *shape, int64_t rank,
                     char text[DESCRIPTION_BYTES]) {
  const int room = DESCRIPTION_BYTES - (int)sizeof ", 9223372036854775807]";
  int used = snprintf(text, DESCRIPTION_BYTES, "%.16s[", type);
  for (int64_t axis = 0; axis < rank && used < room; ++axis)
    used += snprintf(text + used, DESCRIPTION_BYTES - used, "%s%" PRId64,
                     axis ? ", " : "", shape[axis]);
  snprintf(text + used, DESCRIPTION_BYTES - used, "]");
}

static int check_tensor(const source *file, const kiln_header_tensor *given,
                        const kiln_abi_variable *variable) {
  const kiln_abi_tensor *wanted = variable->tensor;
  const char *type = kiln_format_type_name((kiln_type)wanted->type);
  bool fits = strcmp(given->type, type) == 0 && given->rank == wanted->rank;
  for (int64_t axis = 0; fits && axis < wanted->rank; ++axis)
    fits = given->shape[axis] == wanted->shape[axis];
  if (!fits) {
    char there[DESCRIPTION_BYTES], here[DESCRIPTION_BYTES];
    describe(given->type, given->shape, given->rank, there);
    describe(type, wanted->shape, wanted->rank, here);
    return kiln_fail(KILN_BAD_FILE,
                     OTHER_MODEL "'%s' is %s there, but %s in this one",
                     file->path, given->name, there, here);
  }
  if (given->end - given->begin != kiln_variable_bytes(variable))
    return refuse(file, "has a damaged header");
  return KILN_OK;
}

static bool is_flag(const kiln_abi_variable *variable) {
  return variable->is_internal && kiln_flagged_weight(variable->tensor->name);
}

/// Only a step in f16 scales its loss, and a run may change its precision.
static bool is_loss_scale(const char *name) {
  return strcmp(name, "kiln.loss_scale") == 0 ||
         strcmp(name, "kiln.loss_scale.age") == 0;
}

/// Sets `values` to where the file holds each variable, or leaves it null.
static int match(const source *file, const kiln_model *model,
                 const char **values) {
  for (int64_t i = 0; i < file->header.tensor_count; ++i) {
    const kiln_header_tensor *given = &file->header.tensors[i];
    int64_t index = kiln_look_up_variable(model, given->name);
    if (index < 0 &&
        kiln_header_find(&file->header, KILN_ABI_FROZEN_PREFIX, given->name))
      continue;
    if (index < 0 && is_loss_scale(given->name))
      continue;
    // Whether a weight has a flag depends on how the model was compiled.
    const char *flagged = index < 0 ? kiln_flagged_weight(given->name) : NULL;
    if (flagged && given->end - given->begin == 1) {
      if (file->data[given->begin])
        continue;
      return kiln_fail(KILN_BAD_FILE, "'%s' was saved before '%s' had a value",
                       file->path, flagged);
    }
    if (index < 0)
      return kiln_fail(KILN_BAD_FILE,
                       OTHER_MODEL "it holds '%s', which is not a variable of "
                                   "this one",
                       file->path, given->name);
    int status = check_tensor(file, given, model->variables[index]);
    if (status != KILN_OK)
      return status;
    if (values[index])
      return refuse(file, "has a damaged header");
    values[index] = file->data + given->begin;
  }
  for (int64_t i = 0; i < model->variable_count; ++i)
    if (!values[i] && !is_flag(model->variables[i]) &&
        !is_loss_scale(model->variables[i]->tensor->name) &&
        (file->is_checkpoint || !model->variables[i]->is_internal))
      return kiln_fail(KILN_BAD_FILE, OTHER_MODEL "it lacks the variable '%s'",
                       file->path, model->variables[i]->tensor->name);
  return KILN_OK;
}

static int assign(kiln_instance *instance, const source *file) {
  const kiln_model *model = instance->model;
  const char **values =
      (const char **)calloc(model->variable_count + 1, sizeof *values);
  if (!values)
    return kiln_fail(KILN_OUT_OF_MEMORY, "out of memory for '%s'", file->path);
  int status = match(file, model, values);
  // The file has every weight. Flags of its own, if any, overrule these.
  for (int64_t i = 0; status == KILN_OK && i < model->variable_count; ++i)
    status = kiln_note_initialized(instance, i);
  for (int64_t i = 0; status == KILN_OK && i < model->variable_count; ++i)
    if (values[i])
      status = kiln_set_variable(instance, i, values[i]);
  free((void *)values);
  return status;
}

int kiln_load(kiln_instance *instance, const char *path) {
  int status = kiln_enter(instance);
  if (status != KILN_OK)
    return status;
  source file;
  status = open_source(&file, path);
  if (status == KILN_OK)
    status = assign(instance, &file);
  close_source(&file);
  return kiln_leave(instance, status);
}
