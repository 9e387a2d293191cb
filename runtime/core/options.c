//===- options.c - Settings for an instance -------------------------------===//

#include "options.h"

#include "error.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_THREADS = 4096, MAX_CPU_NAME = 63, MAX_PATH = 4095 };

struct kiln_options {
  int threads;
  char cpu_variant[MAX_CPU_NAME + 1];
  char weights_path[MAX_PATH + 1];
  kiln_gpu_options gpu;
};

static int refuse_null(void) {
  return kiln_fail(KILN_INVALID_ARGUMENT, "the options are NULL");
}

int kiln_options_create(kiln_options **options) {
  if (!options)
    return kiln_fail(KILN_INVALID_ARGUMENT,
                     "kiln_options_create needs a place for the options");
  *options = calloc(1, sizeof **options);
  return *options ? KILN_OK
                  : kiln_fail(KILN_OUT_OF_MEMORY, "out of memory for options");
}

void kiln_options_destroy(kiln_options *options) { free(options); }

int kiln_options_set_threads(kiln_options *options, int threads) {
  if (!options)
    return refuse_null();
  if (threads < 0 || threads > MAX_THREADS)
    return kiln_fail(
        KILN_INVALID_ARGUMENT,
        "cannot use %d threads; give 1 to %d, or 0 for the default", threads,
        MAX_THREADS);
  options->threads = threads;
  return KILN_OK;
}

int kiln_options_set_cpu_variant(kiln_options *options, const char *cpu) {
  if (!options)
    return refuse_null();
  cpu = cpu ? cpu : "";
  if (strlen(cpu) > MAX_CPU_NAME)
    return kiln_fail(KILN_INVALID_ARGUMENT, "'%s' is no name of a CPU", cpu);
  memcpy(options->cpu_variant, cpu, strlen(cpu) + 1);
  return KILN_OK;
}

int kiln_options_set_weights_path(kiln_options *options, const char *path) {
  if (!options)
    return refuse_null();
  path = path ? path : "";
  if (strlen(path) > MAX_PATH)
    return kiln_fail(KILN_INVALID_ARGUMENT,
                     "the path of the weights is longer than %d bytes",
                     MAX_PATH);
  memcpy(options->weights_path, path, strlen(path) + 1);
  return KILN_OK;
}

int kiln_options_set_gpu(kiln_options *options, int gpu) {
  if (!options)
    return refuse_null();
  if (gpu < 0)
    return kiln_fail(KILN_INVALID_ARGUMENT,
                     "there is no GPU %d; they are counted from 0", gpu);
  options->gpu.first = gpu;
  return KILN_OK;
}

int kiln_options_set_device_pointers(kiln_options *options, int allowed) {
  if (!options)
    return refuse_null();
  options->gpu.takes_device_pointers = allowed != 0;
  return KILN_OK;
}

int kiln_options_set_stream(kiln_options *options, void *stream) {
  if (!options)
    return refuse_null();
  options->gpu.has_stream = true;
  options->gpu.stream = stream;
  return KILN_OK;
}

kiln_gpu_options kiln_get_gpu_options(const kiln_options *options) {
  return options ? options->gpu : (kiln_gpu_options){0};
}

const char *kiln_get_cpu_variant(const kiln_options *options) {
  if (options && *options->cpu_variant)
    return options->cpu_variant;
  const char *text = getenv("KILN_CPU_VARIANT");
  return text ? text : "";
}

const char *kiln_get_weights_path(const kiln_options *options) {
  return options && *options->weights_path ? options->weights_path : NULL;
}

int kiln_choose_threads(const kiln_options *options, int *threads) {
  long chosen = options ? options->threads : 0;
  const char *text = getenv("KILN_THREADS");
  if (chosen == 0 && text) {
    char *end = NULL;
    chosen = strtol(text, &end, 10);
    if (*end || chosen < 0 || chosen > MAX_THREADS)
      return kiln_fail(KILN_INVALID_ARGUMENT,
                       "KILN_THREADS is '%s'; set it to a number from 1 to %d, "
                       "or unset it",
                       text, MAX_THREADS);
  }
  *threads = (int)chosen;
  return KILN_OK;
}
