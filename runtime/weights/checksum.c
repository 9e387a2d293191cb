//===- checksum.c - The checksum of a weights file ------------------------===//
//
// XXH64 keeps four independent sums, so plain C reads as fast as memory can
// deliver, on any CPU.
//
//===----------------------------------------------------------------------===//

#include "checksum.h"

#include "kiln/abi.h"

#include <string.h>

#define PRIME_1 UINT64_C(0x9E3779B185EBCA87)
#define PRIME_2 UINT64_C(0xC2B2AE3D27D4EB4F)
#define PRIME_3 UINT64_C(0x165667B19E3779F9)
#define PRIME_4 UINT64_C(0x85EBCA77C2B2AE63)
#define PRIME_5 UINT64_C(0x27D4EB2F165667C5)

static uint64_t rotate(uint64_t x, int bits) {
  return x << bits | x >> (64 - bits);
}

static uint64_t read_word(const char *bytes, size_t width) {
  uint64_t word = 0;
  memcpy(&word, bytes, width);
  return word;
}

static uint64_t mix(uint64_t sum, uint64_t word) {
  return rotate(sum + word * PRIME_2, 31) * PRIME_1;
}

static uint64_t merge(uint64_t hash, uint64_t sum) {
  return (hash ^ mix(0, sum)) * PRIME_1 + PRIME_4;
}

/// XXH64 with a seed of 0.
static uint64_t hash_block(const char *next, int64_t bytes) {
  const char *end = next + bytes;
  uint64_t hash = PRIME_5;
  if (bytes >= 32) {
    uint64_t a = PRIME_1 + PRIME_2, b = PRIME_2, c = 0, d = 0 - PRIME_1;
    for (; end - next >= 32; next += 32) {
      a = mix(a, read_word(next, 8));
      b = mix(b, read_word(next + 8, 8));
      c = mix(c, read_word(next + 16, 8));
      d = mix(d, read_word(next + 24, 8));
    }
    hash = rotate(a, 1) + rotate(b, 7) + rotate(c, 12) + rotate(d, 18);
    hash = merge(merge(merge(merge(hash, a), b), c), d);
  }
  hash += (uint64_t)bytes;
  for (; end - next >= 8; next += 8)
    hash = rotate(hash ^ mix(0, read_word(next, 8)), 27) * PRIME_1 + PRIME_4;
  for (; end - next >= 4; next += 4)
    hash = rotate(hash ^ read_word(next, 4) * PRIME_1, 23) * PRIME_2 + PRIME_3;
  for (; next < end; ++next)
    hash = rotate(hash ^ read_word(next, 1) * PRIME_5, 11) * PRIME_1;
  hash = (hash ^ hash >> 33) * PRIME_2;
  hash = (hash ^ hash >> 29) * PRIME_3;
  return hash ^ hash >> 32;
}

uint64_t kiln_weights_checksum(const char *contents, int64_t bytes) {
  uint64_t pair[2] = {0, 0};
  for (int64_t done = 0; done < bytes; done += KILN_ABI_WEIGHTS_BLOCK) {
    int64_t rest = bytes - done;
    pair[1] = hash_block(contents + done, rest < KILN_ABI_WEIGHTS_BLOCK
                                              ? rest
                                              : KILN_ABI_WEIGHTS_BLOCK);
    pair[0] = hash_block((const char *)pair, sizeof pair);
  }
  return pair[0];
}
