//===- file.c - Finding and checking a weights file -----------------------===//

#define _GNU_SOURCE

#include "file.h"

#include "../core/error.h"
#include "../state/format.h"
#include "checksum.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

//===----------------------------------------------------------------------===//
// Finding
//===----------------------------------------------------------------------===//

typedef struct kiln_search {
  /// The name that the compiler gave the file, with no folder.
  const char *name;
  /// The latest path that was tried, and a list of all, for the error.
  char path[PATH_MAX], tried[1536];
} kiln_search;

static bool try_path(kiln_search *search) {
  struct stat status;
  if (stat(search->path, &status) == 0)
    return true;
  const char *note = errno == EACCES ? " (no permission)" : "";
  char *end = search->tried + strlen(search->tried);
  for (const char *line = strchr(search->tried, '\n'); line;
       line = strchr(line + 1, '\n')) {
    size_t length = strcspn(line + 3, "\n");
    if (length == strlen(search->path) &&
        memcmp(line + 3, search->path, length) == 0)
      return false;
  }
  size_t room = search->tried + sizeof search->tried - end;
  if (room > strlen(search->path) + strlen(note) + 3)
    stpcpy(stpcpy(stpcpy(end, "\n  "), search->path), note);
  return false;
}

static bool try_folder(kiln_search *search, const char *folder, size_t length) {
  while (length > 0 && folder[length - 1] == '/')
    --length;
  return length < sizeof search->path &&
         snprintf(search->path, sizeof search->path, "%.*s/%s", (int)length,
                  folder, search->name) < (int)sizeof search->path &&
         try_path(search);
}

/// `place` is the file, or a folder that holds it.
static bool try_place(kiln_search *search, const char *place, size_t length) {
  if (length == 0 || length >= sizeof search->path)
    return false;
  memcpy(search->path, place, length);
  search->path[length] = '\0';
  struct stat status;
  if (stat(search->path, &status) == 0 && S_ISDIR(status.st_mode))
    return try_folder(search, place, length);
  return try_path(search);
}

static bool try_beside(kiln_search *search, const char *file) {
  const char *slash = strrchr(file, '/');
  return slash && try_folder(search, file, slash - file);
}

static bool try_environment(kiln_search *search) {
  for (const char *place = getenv("KILN_WEIGHTS_PATH"); place && *place;) {
    size_t length = strcspn(place, ":");
    if (try_place(search, place, length))
      return true;
    place += length + (place[length] == ':');
  }
  return false;
}

/// Looks beside the name that the loader knows, and beside what that links to.
static bool try_binary(kiln_search *search, const char *binary) {
  char real[PATH_MAX];
  return strchr(binary, '/') &&
         (try_beside(search, binary) ||
          (realpath(binary, real) && try_beside(search, real)));
}

static bool try_program(kiln_search *search) {
  char program[PATH_MAX] = "";
  return readlink("/proc/self/exe", program, sizeof program - 1) > 0 &&
         try_beside(search, program);
}

const char *kiln_find_binary(const kiln_model *model) {
  // A program has its own copy of a library's descriptor, but not of this.
  Dl_info found;
  return dladdr(model->weights, &found) && found.dli_fname ? found.dli_fname
                                                           : "";
}

//===----------------------------------------------------------------------===//
// Checking
//===----------------------------------------------------------------------===//

static int refuse(const kiln_model *model, const char *path,
                  const char *fault) {
  return kiln_fail(KILN_BAD_FILE,
                   "'%s' %s; model '%s' needs the weights file that was "
                   "written with its code",
                   path, fault, model->name);
}

static int check_header(const kiln_model *model, const char *path, int file) {
  const kiln_abi_weights_header *expected = model->weights->header;
  kiln_abi_weights_header header = {0};
  struct stat status;
  if (fstat(file, &status) != 0)
    return kiln_fail_file("read", path, errno);
  if (S_ISREG(status.st_mode) && pread(file, &header, sizeof header, 0) < 0)
    return kiln_fail_file("read", path, errno);
  if (header.magic != expected->magic)
    return refuse(model, path, "is not a weights file");
  if (status.st_size >= (off_t)sizeof header &&
      memcmp(&header, expected, sizeof header) != 0)
    return refuse(model, path,
                  "belongs to another model, or to another compilation of it");
  if (status.st_size == expected->bytes)
    return KILN_OK;
  char fault[96];
  snprintf(fault, sizeof fault,
           "is %s: it has %" PRId64 " bytes instead of %" PRId64,
           status.st_size < expected->bytes ? "cut short" : "damaged",
           (int64_t)status.st_size, expected->bytes);
  return refuse(model, path, fault);
}

static int map_contents(const kiln_model *model, const char *path, int file,
                        char **data) {
  const kiln_abi_weights_header *header = model->weights->header;
  char *mapped =
      mmap(NULL, header->bytes, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0);
  if (mapped == MAP_FAILED)
    return errno == ENOMEM
               ? kiln_fail_allocation("the weights file", header->bytes)
               : kiln_fail_file("map", path, errno);
  if (kiln_weights_checksum(mapped + sizeof *header,
                            header->bytes - (int64_t)sizeof *header) !=
      header->checksum) {
    munmap(mapped, header->bytes);
    return refuse(model, path, "is damaged: its checksum does not match");
  }
  *data = mapped;
  return KILN_OK;
}

int kiln_map_weights_file(const kiln_model *model, const char *chosen,
                          const char *binary, char **data) {
  if (model->weights->header->version > KILN_ABI_WEIGHTS_VERSION)
    return kiln_fail(KILN_UNSUPPORTED,
                     "the weights file of model '%s' is newer than this "
                     "runtime; link the runtime of the kiln that compiled it",
                     model->name);
  const char *written = model->weights->path, *slash = strrchr(written, '/');
  kiln_search search = {.name = slash ? slash + 1 : written};
  if (chosen ? !try_place(&search, chosen, strlen(chosen))
             : !try_environment(&search) && !try_binary(&search, binary) &&
                   !try_program(&search) && !try_beside(&search, written) &&
                   !try_folder(&search, ".", 1))
    return kiln_fail(
        KILN_IO_ERROR,
        "cannot find '%s', the weights file of model '%s'; %s. Looked for:%s",
        search.name, model->name,
        chosen ? "check the path given to kiln_options_set_weights_path"
               : "put it beside the program or library, or name its folder in "
                 "KILN_WEIGHTS_PATH",
        search.tried);

  // Opening a pipe would otherwise wait for a writer.
  int file = open(search.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0)
    return kiln_fail_file("read", search.path, errno);
  int status = check_header(model, search.path, file);
  if (status == KILN_OK)
    status = map_contents(model, search.path, file, data);
  close(file);
  return status;
}
