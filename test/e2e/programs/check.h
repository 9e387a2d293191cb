//===- check.h - What the test programs share -----------------------------===//

#ifndef KILN_TEST_E2E_PROGRAMS_CHECK_H
#define KILN_TEST_E2E_PROGRAMS_CHECK_H

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

/// Ends the program with status 1 unless `condition` holds.
#define CHECK(condition)                                                       \
  ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, #condition))

/// The same for a status that must be KILN_OK.
#define CHECK_OK(status)                                                       \
  ((status) == KILN_OK ? (void)0 : fail_at(__FILE__, __LINE__, kiln_error()))

__attribute__((noreturn)) static inline void fail_at(const char *file, int line,
                                                     const char *message) {
  fprintf(stderr, "%s:%d: %s\n", file, line, message);
  exit(1);
}

#ifndef __cplusplus
static inline int count_files(const char *path) {
  DIR *folder = opendir(path);
  CHECK(folder);
  int count = 0;
  for (struct dirent *entry; (entry = readdir(folder));)
    count += entry->d_name[0] != '.';
  closedir(folder);
  return count;
}

static inline int count_threads(void) { return count_files("/proc/self/task"); }
#endif

#endif // KILN_TEST_E2E_PROGRAMS_CHECK_H
