//===- buffer.h - Memory that only grows ----------------------------------===//

#ifndef KILN_RUNTIME_CORE_BUFFER_H
#define KILN_RUNTIME_CORE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/// A block aligned to KILN_ABI_ALIGNMENT. All zeros is an empty one.
typedef struct kiln_buffer {
  char *data;
  int64_t capacity;
} kiln_buffer;

/// Replaces the block with one of at least `bytes`, losing its contents.
/// Returns false if there is no memory.
bool kiln_buffer_grow(kiln_buffer *buffer, int64_t bytes);

/// Whether the block came straight from the system, and so began as zeros.
bool kiln_buffer_is_mapped(const kiln_buffer *buffer);

void kiln_buffer_free(kiln_buffer *buffer);

static inline bool kiln_buffer_reserve(kiln_buffer *buffer, int64_t bytes) {
  return bytes <= buffer->capacity || kiln_buffer_grow(buffer, bytes);
}

static inline bool kiln_buffer_holds(const kiln_buffer *buffer,
                                     const void *pointer) {
  return (uintptr_t)pointer - (uintptr_t)buffer->data <
         (uintptr_t)buffer->capacity;
}

/// No block is larger, so a few sizes below this add up without overflow.
#define KILN_MAX_BYTES (INT64_C(1) << 60)

/// `alignment` is a power of two.
static inline int64_t kiln_align(int64_t bytes, int64_t alignment) {
  return (bytes + alignment - 1) & -alignment;
}

/// As aligned_alloc, which Android has only from version 9.
void *kiln_allocate_aligned(size_t alignment, size_t bytes);

#endif // KILN_RUNTIME_CORE_BUFFER_H
