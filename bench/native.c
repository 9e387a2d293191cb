//===- native.c - Timing loops that Python would drown --------------------===//

#define _POSIX_C_SOURCE 200809L

#include <kiln/runtime.h>

#include <time.h>

// Enough independent sums to hide the latency of every FMA unit.
#if defined(__AVX512F__)
enum { LANES = 16, SUMS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, SUMS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, SUMS = 24 };
#else
enum { LANES = 4, SUMS = 12 };
#endif

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

// The attribute stops clang from splitting 512-bit vectors on Intel's CPUs.
__attribute__((noinline, min_vector_width(512))) static void
run_fmas(int steps) {
  // Volatile, so that the compiler can neither merge the sums nor drop them.
  volatile vector opaque = {0};
  vector sums[SUMS], factor = opaque;
  for (int i = 0; i < SUMS; ++i)
    sums[i] = opaque;
  for (int step = 0; step < steps; ++step) {
#pragma clang loop unroll(full)
    for (int i = 0; i < SUMS; ++i)
      sums[i] += sums[i] * factor;
  }
  for (int i = 0; i < SUMS; ++i)
    opaque = sums[i];
}

/// Returns one core's best rate of f32 multiply-adds, in GFLOP/s.
double measure_fma_peak(void) {
  enum { TRIALS = 100, STEPS = 1000000 };
  double best = 0;
  for (int trial = 0; trial < TRIALS; ++trial) {
    double start = now();
    run_fmas(STEPS);
    double rate = 2e-9 * LANES * SUMS * STEPS / (now() - start);
    best = rate > best ? rate : best;
  }
  return best;
}

/// Reads `bytes` of memory that is aligned as a vector is, as `streams` equal
/// parts side by side. Which number is fastest depends on the prefetchers.
__attribute__((min_vector_width(512))) void
read_memory(const volatile vector *memory, int64_t bytes, int streams) {
  int64_t length = bytes / (int64_t)sizeof(vector) / streams;
  for (int64_t i = 0; i < length; ++i)
    for (int stream = 0; stream < streams; ++stream)
      (void)memory[stream * length + i];
}

/// Returns the mean seconds of `calls` calls through a library's kiln_call.
double time_calls(__typeof__(kiln_call) *call, kiln_instance *instance,
                  const int64_t *dims, const void *const *inputs,
                  void *const *outputs, int calls) {
  double start = now();
  for (int i = 0; i < calls; ++i)
    call(instance, 0, dims, inputs, outputs);
  return (now() - start) / calls;
}
