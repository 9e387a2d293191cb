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
    return kiln_fail_file_memory(file->path);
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
  int64_t data_bytes = file->content.data + file->bytes - file->data, end = 0;
  for (int64_t i = 0; i < file->header.tensor_count; ++i)
    if (file->header.tensors[i].end > end)
      end = file->header.tensors[i].end;
  if (end > data_bytes)
    return refuse(file, "is cut short");
  if (file->is_checkpoint)
    return check_checksum(file, sum);
  // A header's length that is too small by some padding would shift the data.
  return end == data_bytes
             ? KILN_OK
             : refuse(file, "is damaged: it goes on after its last tensor");
}

/// Returns a status. `close_source` must follow in any case.
static int open_source(source *file, const char *path) {
  *file = (source){.path = path};
  if (!path)
    return kiln_fail(KILN_INVALID_ARGUMENT, "the path is NULL");
  // Opening a pipe would otherwise wait for a writer.
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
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
  for (int64_t i = given->begin; wanted->type == KILN_BOOL && i < given->end;
       ++i)
    if (file->data[i] != 0 && file->data[i] != 1)
      return kiln_fail(KILN_BAD_FILE,
                       "'%s' is damaged: a bool of '%s' is neither 0 nor 1",
                       file->path, given->name);
  return KILN_OK;
}

/// Only a step in f16 scales its loss, and a run may change its precision.
static bool is_loss_scale(const char *name) {
  return strcmp(name, "kiln.loss_scale") == 0 ||
         strcmp(name, "kiln.loss_scale.age") == 0;
}

/// A variable of the model, and where the file holds its value, if it does.
typedef struct target {
  const char *name, *value;
  int64_t index;
} target;

static int compare_targets(const void *first, const void *second) {
  return strcmp(((const target *)first)->name, ((const target *)second)->name);
}

/// Checks a tensor that is no variable of the model.
static int check_extra(const source *file, const kiln_header_tensor *given) {
  if (kiln_header_find(&file->header, KILN_ABI_FROZEN_PREFIX, given->name) ||
      is_loss_scale(given->name))
    return KILN_OK;
  // Whether a weight has a flag depends on how the model was compiled.
  const char *flagged = kiln_flagged_weight(given->name);
  if (!flagged || given->end - given->begin != 1)
    return kiln_fail(KILN_BAD_FILE,
                     OTHER_MODEL "it holds '%s', which is not a variable of "
                                 "this one",
                     file->path, given->name);
  if (!file->data[given->begin])
    return kiln_fail(KILN_BAD_FILE, "'%s' was saved before '%s' had a value",
                     file->path, flagged);
  return KILN_OK;
}

/// Gives `targets`, which are sorted by name, their values.
static int match(const source *file, const kiln_model *model, target *targets) {
  for (int64_t i = 0; i < file->header.tensor_count; ++i) {
    const kiln_header_tensor *given = &file->header.tensors[i];
    target *found =
        bsearch(&(target){.name = given->name}, targets, model->variable_count,
                sizeof(target), compare_targets);
    int status = found
                     ? check_tensor(file, given, model->variables[found->index])
                     : check_extra(file, given);
    if (status != KILN_OK)
      return status;
    if (found && found->value)
      return refuse(file, "has a damaged header");
    if (found)
      found->value = file->data + given->begin;
  }
  const target *lacking = NULL;
  for (const target *next = targets; next < targets + model->variable_count;
       ++next) {
    const kiln_abi_variable *variable = model->variables[next->index];
    if (!next->value && !kiln_flag_of(variable) && !is_loss_scale(next->name) &&
        (file->is_checkpoint || !variable->is_internal) &&
        (!lacking || next->index < lacking->index))
      lacking = next;
  }
  if (lacking)
    return kiln_fail(KILN_BAD_FILE, OTHER_MODEL "it lacks the variable '%s'",
                     file->path, lacking->name);
  return KILN_OK;
}

static int assign(kiln_instance *instance, const source *file) {
  const kiln_model *model = instance->model;
  target *targets = calloc(model->variable_count + 1, sizeof *targets);
  if (!targets)
    return kiln_fail_file_memory(file->path);
  for (int64_t i = 0; i < model->variable_count; ++i)
    targets[i] =
        (target){.name = model->variables[i]->tensor->name, .index = i};
  qsort(targets, model->variable_count, sizeof *targets, compare_targets);
  int status = match(file, model, targets);
  // The file has every weight, so a flag that it lacks is set.
  for (int64_t i = 0; status == KILN_OK && i < model->variable_count; ++i)
    status = targets[i].value ? kiln_set_variable(instance, targets[i].index,
                                                  targets[i].value)
                              : kiln_set_flag(instance, targets[i].index);
  free(targets);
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
