//===- allocations.c - Repeated calls allocate nothing --------------------===//
//
// Defining libc's allocators here catches every use of them, libc's own too.
//
//===----------------------------------------------------------------------===//

#define _GNU_SOURCE

#include "check.h"
#include "sentences.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>

static atomic_int allocations;

// NOLINTBEGIN(readability-identifier-naming): the names are glibc's.
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
// NOLINTEND(readability-identifier-naming)

static void *count(void *block) {
  ++allocations;
  return block;
}

void *malloc(size_t size) { return count(__libc_malloc(size)); }
void *calloc(size_t items, size_t size) {
  return count(__libc_calloc(items, size));
}
void *realloc(void *block, size_t size) {
  return count(__libc_realloc(block, size));
}
void *aligned_alloc(size_t alignment, size_t size) {
  return count(__libc_memalign(alignment, size));
}

int posix_memalign(void **block, size_t alignment, size_t size) {
  *block = aligned_alloc(alignment, size);
  return *block ? 0 : ENOMEM;
}

void *mmap(void *address, size_t size, int protection, int flags, int file,
           off_t offset) {
  return count(mmap64(address, size, protection, flags, file, offset));
}

int main(void) {
  static sentences text;
  static float hidden[TOKENS * WIDTH];
  fill(&text, 0);
  kiln_instance *instance;
  CHECK_OK(kiln_create(&encoder_model, NULL, &instance));

  allocations = 0;
  CHECK_OK(encode(instance, BATCH, SEQ, &text, NULL));
  CHECK(allocations > 0);

  allocations = 0;
  for (int i = 0; i < 5; ++i) {
    CHECK_OK(encode(instance, BATCH, SEQ, &text, NULL));
    CHECK_OK(encode(instance, BATCH, SEQ, &text, hidden));
    CHECK_OK(encode(instance, 1 + i % 2, 3 + i, &text, NULL));
  }
  CHECK(allocations == 0);
  kiln_destroy(instance);
  return 0;
}
