//===- format.c - What the writer and reader of checkpoints share ---------===//

#define _POSIX_C_SOURCE 200809L

#include "format.h"

#include "../core/error.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "tensors go to and from files as they are in memory");

const char *kiln_format_type_name(kiln_type type) {
  static const char *const names[] = {"",    "BOOL", "I8",  "I16", "I32",
                                      "I64", "U8",   "U16", "U32", "U64",
                                      "F16", "BF16", "F32", "F64"};
  return names[type];
}

void kiln_crc_init(kiln_crc *crc) {
  // Table k holds the remainder of a byte that k zero bytes follow.
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t rest = byte;
    for (int k = 0; k < 8; ++k) {
      for (int bit = 0; bit < 8; ++bit)
        rest = (rest >> 1) ^ (rest & 1 ? 0xEDB88320 : 0);
      crc->tables[k][byte] = rest;
    }
  }
  crc->value = 0;
}

void kiln_crc_add(kiln_crc *crc, const void *data, int64_t bytes) {
  const unsigned char *next = data;
  uint32_t rest = ~crc->value;
  for (; bytes >= 8; bytes -= 8, next += 8) {
    uint64_t word = 0;
    memcpy(&word, next, 8);
    word ^= rest;
    rest = 0;
    for (int k = 0; k < 8; ++k)
      rest ^= crc->tables[7 - k][(word >> 8 * k) & 0xFF];
  }
  for (; bytes > 0; --bytes)
    rest = (rest >> 8) ^ crc->tables[0][(rest ^ *next++) & 0xFF];
  crc->value = ~rest;
}

int kiln_fail_file(const char *action, const char *path, int code) {
  char reason[128] = "";
  strerror_r(code, reason, sizeof reason);
  return kiln_fail(KILN_IO_ERROR, "cannot %s '%s': %s", action, path, reason);
}

int kiln_fail_file_memory(const char *path) {
  return kiln_fail(KILN_OUT_OF_MEMORY, "out of memory for '%s'", path);
}
