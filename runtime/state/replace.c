//===- replace.c - Replacing a file whole or not at all -------------------===//
//
// The content goes to a draft beside the file, which is synced and renamed. The
// draft's name is fixed, so one that a killed process left is reused by the
// next, and a lock on it makes writers of one file take turns.
//
// Static functions here return 0 or an errno.
//
//===----------------------------------------------------------------------===//

#define _GNU_SOURCE

#include "replace.h"

#include "../core/error.h"
#include "format.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/// Closing alone would leave the lock to a child that was forked meanwhile.
static void close_draft(int file) {
  flock(file, LOCK_UN);
  close(file);
}

static int open_draft(const char *draft, int *file) {
  while (true) {
    *file = open(draft, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (*file < 0)
      return errno;
    // Any other failure means a file system without locks.
    while (flock(*file, LOCK_EX) != 0 && errno == EINTR) {
    }
    // The writer that held the lock may have renamed this very file.
    struct stat opened, named;
    int code = fstat(*file, &opened) || lstat(draft, &named) ? errno : 0;
    if (!code && opened.st_ino == named.st_ino)
      return 0;
    close_draft(*file);
    if (code && code != ENOENT)
      return code;
  }
}

static int write_span(int file, kiln_span span) {
  for (int64_t done = 0; done < span.bytes;) {
    ssize_t written =
        write(file, (const char *)span.data + done, span.bytes - done);
    if (written < 0 && errno != EINTR)
      return errno;
    done += written > 0 ? written : 0;
  }
  return 0;
}

static int write_draft(int file, const kiln_span *parts, int64_t count) {
  // Writing past this limit would raise a signal that ends the program.
  rlim_t total = 0;
  for (int64_t i = 0; i < count; ++i)
    total += parts[i].bytes;
  struct rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && total > limit.rlim_cur)
    return EFBIG;

  int code = ftruncate(file, 0) ? errno : 0;
  for (int64_t i = 0; !code && i < count; ++i)
    code = write_span(file, parts[i]);
  return code || fsync(file) == 0 ? code : errno;
}

/// Makes a rename to `path` last. Not every file system can, and the file is
/// whole either way. This cuts `path` short.
static void sync_folder(char *path) {
  char *slash = strrchr(path, '/');
  if (slash)
    slash[1] = '\0';
  int folder = open(slash ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0)
    return;
  fsync(folder);
  close(folder);
}

/// Follows `path` while it is a link, to a file that need not exist.
static int follow_links(const char *path, char target[PATH_MAX]) {
  enum { MAX_LINKS = 40 };
  if (snprintf(target, PATH_MAX, "%s", path) >= PATH_MAX)
    return ENAMETOOLONG;
  for (int links = 0; links < MAX_LINKS; ++links) {
    char link[PATH_MAX];
    ssize_t length = readlink(target, link, sizeof link);
    if (length < 0)
      return 0;
    char *slash = link[0] == '/' ? NULL : strrchr(target, '/');
    char *start = slash ? slash + 1 : target;
    if (start - target + length >= PATH_MAX)
      return ENAMETOOLONG;
    memcpy(start, link, length);
    start[length] = '\0';
  }
  return ELOOP;
}

int kiln_replace_file(const char *path, const kiln_span *parts, int64_t count) {
  struct stat old;
  bool exists = stat(path, &old) == 0;
  if (exists && !S_ISREG(old.st_mode))
    return kiln_fail(KILN_IO_ERROR,
                     "cannot write '%s': it is not a regular file", path);

  char target[PATH_MAX], draft[PATH_MAX + sizeof ".kiln-draft"];
  int file = -1;
  int code = follow_links(path, target);
  if (!code) {
    snprintf(draft, sizeof draft, "%s.kiln-draft", target);
    code = open_draft(draft, &file);
  }
  if (code)
    return kiln_fail_file("write", path, code);

  code = write_draft(file, parts, count);
  if (!code && exists)
    fchmod(file, old.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
  if (!code && rename(draft, target) != 0)
    code = errno;
  if (code)
    unlink(draft);
  close_draft(file);
  if (code)
    return kiln_fail_file("write", path, code);
  sync_folder(target);
  return KILN_OK;
}
