//===- features.c - Instruction set extensions ----------------------------===//

#include "machine.h"

#include <stdint.h>
#include <string.h>

static bool is_named(const char *known, const char *name, size_t length) {
  return strlen(known) == length && memcmp(known, name, length) == 0;
}

#if defined(__x86_64__)

#include <cpuid.h>

enum { LEAF_1_ECX, LEAF_7_EBX, LEAF_7_ECX, LEAF_7_1_EAX };

/// The bits of XCR0 that say the kernel saves these registers.
enum { YMM_STATE = 0x06, ZMM_STATE = 0xe6 };

static const struct {
  const char *name;
  int word;
  uint32_t bit;
  uint32_t state;
} features[] = {
    {"sse3", LEAF_1_ECX, bit_SSE3, 0},
    {"ssse3", LEAF_1_ECX, bit_SSSE3, 0},
    {"sse4.1", LEAF_1_ECX, bit_SSE4_1, 0},
    {"sse4.2", LEAF_1_ECX, bit_SSE4_2, 0},
    {"popcnt", LEAF_1_ECX, bit_POPCNT, 0},
    {"avx", LEAF_1_ECX, bit_AVX, YMM_STATE},
    {"fma", LEAF_1_ECX, bit_FMA, YMM_STATE},
    {"f16c", LEAF_1_ECX, bit_F16C, YMM_STATE},
    {"bmi", LEAF_7_EBX, bit_BMI, 0},
    {"bmi2", LEAF_7_EBX, bit_BMI2, 0},
    {"avx2", LEAF_7_EBX, bit_AVX2, YMM_STATE},
    {"avx512f", LEAF_7_EBX, bit_AVX512F, ZMM_STATE},
    {"avx512vl", LEAF_7_EBX, bit_AVX512VL, ZMM_STATE},
    {"avx512bw", LEAF_7_EBX, bit_AVX512BW, ZMM_STATE},
    {"avx512dq", LEAF_7_EBX, bit_AVX512DQ, ZMM_STATE},
    // Some versions of cpuid.h lack these bits, or have them wrong.
    {"avx512vnni", LEAF_7_ECX, 1 << 11, ZMM_STATE},
    {"avxvnni", LEAF_7_1_EAX, 1 << 4, YMM_STATE},
    {"avx512bf16", LEAF_7_1_EAX, 1 << 5, ZMM_STATE},
};

static uint32_t read_word(int word) {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid_count(word == LEAF_1_ECX ? 1 : 7, word == LEAF_7_1_EAX, &eax,
                    &ebx, &ecx, &edx);
  return word == LEAF_7_1_EAX ? eax : word == LEAF_7_EBX ? ebx : ecx;
}

static uint32_t read_saved_state(void) {
  uint32_t low = 0, high = 0;
  if (read_word(LEAF_1_ECX) & bit_OSXSAVE)
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

bool kiln_cpu_has(const char *name, size_t length) {
  for (size_t i = 0; i < sizeof features / sizeof *features; ++i) {
    uint32_t state = features[i].state;
    if (is_named(features[i].name, name, length))
      return (read_word(features[i].word) & features[i].bit) &&
             (!state || (read_saved_state() & state) == state);
  }
  return false;
}

#elif defined(__aarch64__)

#include <sys/auxv.h>

/// Linux's HWCAP_ASIMDDP and HWCAP2_BF16, which older headers lack.
enum { DOT_PRODUCT_BIT = 1 << 20, BFLOAT_BIT = 1 << 14 };

bool kiln_cpu_has(const char *name, size_t length) {
  if (is_named("dotprod", name, length))
    return getauxval(AT_HWCAP) & DOT_PRODUCT_BIT;
  if (is_named("bf16", name, length))
    return getauxval(AT_HWCAP2) & BFLOAT_BIT;
  return is_named("neon", name, length); // Linux on AArch64 requires it.
}

#else
#error "kiln's runtime supports x86-64 and AArch64"
#endif
