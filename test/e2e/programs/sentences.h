//===- sentences.h - Arguments for the test encoder -----------------------===//

#ifndef KILN_TEST_E2E_PROGRAMS_SENTENCES_H
#define KILN_TEST_E2E_PROGRAMS_SENTENCES_H

#include "encoder.h"

enum { BATCH = 4, SEQ = 50, TOKENS = BATCH * SEQ, WIDTH = 96 };

typedef struct sentences {
  int64_t ids[TOKENS], mask[TOKENS], types[TOKENS];
} sentences;

static inline void fill(sentences *text, int seed) {
  for (int i = 0; i < TOKENS; ++i) {
    text->ids[i] = (i * 7 + seed) % 100;
    text->mask[i] = 1;
    text->types[i] = i % 2;
  }
}

static inline int encode(kiln_instance *instance, int64_t batch, int64_t seq,
                         const sentences *text, float *hidden) {
  return encoder_run(instance, batch, seq, text->ids, text->mask, text->types,
                     hidden);
}

/// Compares bit for bit.
static inline int are_same(const void *a, const void *b, size_t floats) {
  return __builtin_memcmp(a, b, floats * sizeof(float)) == 0;
}

#endif // KILN_TEST_E2E_PROGRAMS_SENTENCES_H
