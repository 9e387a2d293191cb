//===- tensor.c - Seeded tensors, and digests of results ------------------===//

#include "check.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

tensor make_tensor(const kiln_tensor_info *info, const int64_t *shape) {
  tensor made = {.name = kiln_tensor_name(info),
                 .type = kiln_tensor_type(info),
                 .rank = kiln_tensor_rank(info),
                 .count = 1};
  for (int axis = 0; axis < made.rank; ++axis) {
    made.shape[axis] = shape ? shape[axis] : kiln_tensor_size(info, axis);
    made.count *= made.shape[axis] < 0 ? 0 : made.shape[axis];
  }
  made.bytes = made.count * kiln_type_size(made.type);
  made.data = malloc(made.bytes + 1);
  if (!made.data)
    give_up("out of memory on the host");
  memset(made.data, 0xff, made.bytes);
  return made;
}

/// SplitMix64's output function.
static uint64_t mix(uint64_t x) {
  x = (x + 1) * UINT64_C(0x9e3779b97f4a7c15);
  x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
  x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
  return x ^ x >> 31;
}

/// Rounds toward zero a float that is not too large for float16.
static uint16_t to_half(uint32_t bits) {
  int exponent = (int)(bits >> 23 & 0xff) - 127 + 15;
  uint32_t size = exponent > 0 ? exponent << 10 | (bits >> 13 & 0x3ff) : 0;
  return (uint16_t)((bits >> 16 & 0x8000) | size);
}

static double from_half(uint16_t bits) {
  int exponent = bits >> 10 & 0x1f, fraction = bits & 0x3ff;
  double size = exponent == 0x1f ? NAN
                : exponent       ? ldexp(fraction + 0x400, exponent - 25)
                                 : ldexp(fraction, -24);
  return bits & 0x8000 ? -size : size;
}

void fill_tensor(tensor *target, uint64_t seed, double scale, int limit) {
  for (const char *letter = target->name; *letter; ++letter)
    seed = mix(seed + (unsigned char)*letter);
  int width = kiln_type_size(target->type);
  for (int64_t i = 0; i < target->count; ++i) {
    uint64_t random = mix(seed + i) >> 40;
    double wide = ((double)random / (1 << 23) - 1) * scale;
    float narrow = (float)wide;
    uint32_t single = 0;
    memcpy(&single, &narrow, sizeof single);
    // Every target is little-endian.
    uint64_t bits = random % (target->type == KILN_BOOL ? 2 : limit);
    if (target->type == KILN_FLOAT64)
      memcpy(&bits, &wide, sizeof bits);
    else if (target->type == KILN_FLOAT32)
      bits = single;
    else if (target->type == KILN_BFLOAT16)
      bits = single >> 16;
    else if (target->type == KILN_FLOAT16)
      bits = to_half(single);
    memcpy((char *)target->data + i * width, &bits, width);
  }
}

/// Integers are read as unsigned halves, whose sums are exact.
static double get_element(const tensor *values, int width, int64_t index) {
  uint64_t bits = 0;
  memcpy(&bits, (const char *)values->data + index * width, width);
  double wide = 0;
  memcpy(&wide, &bits, sizeof wide);
  uint32_t single =
      (uint32_t)(values->type == KILN_BFLOAT16 ? bits << 16 : bits);
  float narrow = 0;
  memcpy(&narrow, &single, sizeof narrow);
  switch (values->type) {
  case KILN_FLOAT64:
    return wide;
  case KILN_FLOAT32:
  case KILN_BFLOAT16:
    return narrow;
  case KILN_FLOAT16:
    return from_half((uint16_t)bits);
  default:
    return (double)(bits & UINT32_MAX) + 3 * (double)(bits >> 32);
  }
}

/// A prime, so that no row of a tensor falls into one sum.
enum { SUM_COUNT = 1021 };

/// Element `i` goes into sum `i % SUM_COUNT`. All but the first in each sum get
/// a random sign, so that rounding errors grow only as a square root, and one
/// wrong element stands out.
typedef struct digest {
  int64_t count;
  double mean_square;
  double sums[SUM_COUNT];
} digest;

static digest make_digest(const tensor *values) {
  digest made = {.count = values->count};
  int width = kiln_type_size(values->type);
  for (int64_t i = 0; i < values->count; ++i) {
    double value = get_element(values, width, i);
    made.mean_square += value * value / (double)values->count;
    made.sums[i % SUM_COUNT] += i >= SUM_COUNT && mix(i) & 1 ? -value : value;
  }
  return made;
}

static size_t count_sums(const digest *values) {
  return values->count < SUM_COUNT ? values->count : SUM_COUNT;
}

void record_tensor(const tensor *values, FILE *file) {
  digest made = make_digest(values);
  if (!isfinite(made.mean_square)) {
    note("'%s' is not finite", values->name);
    give_up("such a case would check nothing");
  }
  fwrite(&made, offsetof(digest, sums), 1, file);
  fwrite(made.sums, sizeof(double), count_sums(&made), file);
}

double compare_tensor(const tensor *values, FILE *file, double tolerance) {
  digest got = make_digest(values), wanted;
  if (fread(&wanted, offsetof(digest, sums), 1, file) != 1 ||
      fread(wanted.sums, sizeof(double), count_sums(&wanted), file) !=
          count_sums(&wanted))
    give_up("the file of expected values is cut short");
  if (got.count != wanted.count) {
    note("%s: '%s' has %" PRId64 " elements, not %" PRId64, current->stage,
         values->name, got.count, wanted.count);
    return INFINITY;
  }

  if (values->type < KILN_FLOAT16)
    tolerance = 0;
  int64_t terms = (got.count + SUM_COUNT - 1) / SUM_COUNT;
  double typical = sqrt(wanted.mean_square * (double)terms), worst = 0;
  size_t worst_index = 0, wrong = 0;
  for (size_t i = 0; i < count_sums(&got); ++i) {
    double error = fabs(got.sums[i] - wanted.sums[i]);
    double share =
        error == 0 ? 0 : error / (tolerance * (typical + fabs(wanted.sums[i])));
    share = isnan(share) ? INFINITY : share;
    wrong += share > 1;
    if (share > worst) {
      worst = share;
      worst_index = i;
    }
  }
  if (wrong)
    note("%s: '%s' differs in %zu of %zu sums of %" PRId64
         " elements; the one from element %zu is %.9g, not %.9g",
         current->stage, values->name, wrong, count_sums(&got), terms,
         worst_index, got.sums[worst_index], wanted.sums[worst_index]);
  return worst;
}
