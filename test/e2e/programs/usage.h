//===- usage.h - What the process holds -----------------------------------===//

#ifndef KILN_TEST_E2E_PROGRAMS_USAGE_H
#define KILN_TEST_E2E_PROGRAMS_USAGE_H

#include "check.h"

#include <malloc.h>
#include <unistd.h>

typedef struct usage {
  long heap_bytes, mapped_bytes, mappings, descriptors;
} usage;

static inline usage measure_usage(void) {
  usage now = {.descriptors = count_files("/proc/self/fd")};
  FILE *maps = fopen("/proc/self/maps", "r");
  CHECK(maps);
  for (char line[4096]; fgets(line, sizeof line, maps); ++now.mappings) {
    char *end = NULL;
    unsigned long start = strtoul(line, &end, 16);
    now.mapped_bytes += (long)(strtoul(end + 1, NULL, 16) - start);
  }
  fclose(maps);
  struct mallinfo2 heap = mallinfo2();
  now.heap_bytes = (long)(heap.uordblks + heap.hblkhd);
  return now;
}

/// The heap's figure includes the freed blocks that each thread has cached.
static inline void expect_no_growth(usage before) {
  usage after = measure_usage();
  printf("heap %+ld, mapped %+ld, mappings %+ld, descriptors %+ld\n",
         after.heap_bytes - before.heap_bytes,
         after.mapped_bytes - before.mapped_bytes,
         after.mappings - before.mappings,
         after.descriptors - before.descriptors);
  CHECK(after.heap_bytes <= before.heap_bytes + 8192);
  CHECK(after.mapped_bytes <= before.mapped_bytes + (1 << 20));
  CHECK(after.mappings <= before.mappings);
  CHECK(after.descriptors == before.descriptors);
}

/// A joined thread stays listed for a moment.
static inline void expect_threads(int count) {
  for (int tries = 0; count_threads() != count; ++tries) {
    CHECK(tries < 10000);
    usleep(1000);
  }
}

#endif // KILN_TEST_E2E_PROGRAMS_USAGE_H
