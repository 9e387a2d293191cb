//===- count.c - How many CPUs the process may use ------------------------===//

#define _GNU_SOURCE

#include "machine.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/// Reads up to two numbers from the start of `folder`/`name`. One that is
/// missing, or is a word such as "max", reads as 0.
static void read_numbers(const char *folder, const char *name,
                         long numbers[2]) {
  char path[PATH_MAX + 32], line[64];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  numbers[0] = numbers[1] = 0;
  FILE *file = fopen(path, "re");
  if (!file)
    return;
  if (fgets(line, sizeof line, file)) {
    char *rest = NULL;
    numbers[0] = strtol(line, &rest, 10);
    numbers[1] = strtol(rest, NULL, 10);
  }
  fclose(file);
}

static long read_group_quota(const char *folder, bool is_version_2) {
  long numbers[2];
  read_numbers(folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", numbers);
  long quota = numbers[0], period = numbers[1];
  if (!is_version_2 && quota > 0) {
    read_numbers(folder, "cpu.cfs_period_us", numbers);
    period = numbers[0];
  }
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : INT_MAX;
}

static bool lists_cpu(const char *controllers) {
  char padded[256];
  snprintf(padded, sizeof padded, ",%s,", controllers);
  return strstr(padded, ",cpu,") != NULL;
}

int kiln_read_cpu_quota(const char *membership, const char *root) {
  long tightest = INT_MAX;
  FILE *file = fopen(membership, "re");
  if (!file)
    return INT_MAX;
  // Each line is ID:CONTROLLERS:GROUP, and version 2 lists no controllers.
  for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
    line[strcspn(line, "\n")] = '\0';
    char *controllers = strchr(line, ':');
    char *group = controllers ? strchr(++controllers, ':') : NULL;
    if (!group)
      continue;
    *group++ = '\0';
    bool is_version_2 = !*controllers;
    if (!is_version_2 && !lists_cpu(controllers))
      continue;

    // Going up also finds a container's own group, which is mounted as the root
    // whatever path is listed.
    for (char *cut = group + strlen(group); cut; cut = strrchr(group, '/')) {
      *cut = '\0';
      char folder[PATH_MAX];
      snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, group);
      long quota = read_group_quota(folder, is_version_2);
      tightest = quota < tightest ? quota : tightest;
    }
  }
  fclose(file);
  return (int)tightest;
}

static int count_allowed_cpus(void) {
  // Not libc's wrapper, whose oldest version takes other arguments: a shared
  // object that is linked without symbol versions would get that one.
  unsigned char mask[1024] = {0};
  long bytes = syscall(SYS_sched_getaffinity, 0, sizeof mask, mask);
  int count = 0;
  for (long bit = 0; bit < bytes * CHAR_BIT; ++bit)
    count += mask[bit / CHAR_BIT] >> bit % CHAR_BIT & 1;
  return count ? count : 1;
}

int kiln_count_cpus(void) {
  int allowed = count_allowed_cpus();
  int quota = kiln_read_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
  return quota < allowed ? quota : allowed;
}
