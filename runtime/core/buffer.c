//===- buffer.c - Memory that only grows ----------------------------------===//

#define _GNU_SOURCE

#include "buffer.h"

#include "kiln/abi.h"

#include <stdlib.h>
#include <sys/mman.h>

/// Blocks from this size up are whole huge pages, which spare kernels with long
/// strides most of their TLB misses.
enum { HUGE_PAGE_BYTES = 2 << 20 };

static char *map_huge_pages(int64_t bytes) {
  // Map a page too many, and trim both ends to get the alignment.
  char *mapped = mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED)
    return NULL;
  size_t head = -(uintptr_t)mapped % HUGE_PAGE_BYTES;
  if (head)
    munmap(mapped, head);
  munmap(mapped + head + bytes, HUGE_PAGE_BYTES - head);
  madvise(mapped + head, bytes, MADV_HUGEPAGE); // Only a hint, so it may fail.
  return mapped + head;
}

void *kiln_allocate_aligned(size_t alignment, size_t bytes) {
  void *block = NULL;
  return posix_memalign(&block, alignment, bytes) == 0 ? block : NULL;
}

bool kiln_buffer_grow(kiln_buffer *buffer, int64_t bytes) {
  if (bytes > KILN_MAX_BYTES)
    return false;
  kiln_buffer_free(buffer);
  bytes = kiln_align(bytes, KILN_ABI_ALIGNMENT);
  if (bytes >= HUGE_PAGE_BYTES) {
    bytes = kiln_align(bytes, HUGE_PAGE_BYTES);
    buffer->data = map_huge_pages(bytes);
  } else {
    buffer->data = kiln_allocate_aligned(KILN_ABI_ALIGNMENT, bytes);
  }
  buffer->capacity = buffer->data ? bytes : 0;
  return buffer->data != NULL;
}

bool kiln_buffer_is_mapped(const kiln_buffer *buffer) {
  return buffer->capacity >= HUGE_PAGE_BYTES;
}

void kiln_buffer_free(kiln_buffer *buffer) {
  if (kiln_buffer_is_mapped(buffer))
    munmap(buffer->data, buffer->capacity);
  else
    free(buffer->data);
  *buffer = (kiln_buffer){0};
}
