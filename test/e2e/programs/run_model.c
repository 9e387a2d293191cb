//===- run_model.c - Runs any model between guard pages -------------------===//
//
// usage: run_model FOLDER start|end|skewed DIM...
//
// Calls the model named "tested" on the raw files FOLDER/inputN, writes
// FOLDER/outputN, and prints how many threads the process has and the CPU
// variant. Each buffer starts at an inaccessible page, ends at one, or starts
// one element after one.
//
//===----------------------------------------------------------------------===//

#include "check.h"

#include <kiln/runtime.h>

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern const kiln_model tested_model;

enum { MAX_COUNT = 16 };

static const char *folder, *placement;

static size_t count_bytes(const kiln_tensor_info *tensor,
                          const int64_t *shape) {
  size_t bytes = kiln_type_size(kiln_tensor_type(tensor));
  for (int axis = 0; axis < kiln_tensor_rank(tensor); ++axis)
    bytes *= shape[axis];
  return bytes;
}

/// Returns a buffer whose bytes, like those round it, make NaNs.
static char *allocate(const kiln_tensor_info *tensor, size_t bytes) {
  size_t page = sysconf(_SC_PAGESIZE), room = (bytes / page + 2) * page;
  char *block = mmap(NULL, room + 2 * page, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(block != MAP_FAILED);
  block += page;
  CHECK(mprotect(block, room, PROT_READ | PROT_WRITE) == 0);
  memset(block, 0xff, room);
  if (strcmp(placement, "end") == 0)
    return block + room - bytes;
  if (strcmp(placement, "skewed") == 0)
    return block + kiln_type_size(kiln_tensor_type(tensor));
  return block;
}

static FILE *open_tensor(const char *kind, int index, const char *mode) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s%d", folder, kind, index);
  FILE *file = fopen(path, mode);
  CHECK(file);
  return file;
}

int main(int argc, char **argv) {
  const kiln_model *model = &tested_model;
  kiln_instance *instance;
  CHECK_OK(kiln_create(model, NULL, &instance));
  CHECK(argc == 3 + kiln_dim_count(model, 0));
  folder = argv[1];
  placement = argv[2];
  int64_t dims[MAX_COUNT], shape[MAX_COUNT];
  for (int i = 3; i < argc; ++i)
    dims[i - 3] = strtoll(argv[i], NULL, 10);

  const void *inputs[MAX_COUNT];
  for (int i = 0; i < kiln_input_count(model, 0); ++i) {
    const kiln_tensor_info *tensor = kiln_input_info(model, 0, i);
    CHECK_OK(kiln_input_shape(instance, 0, dims, i, shape));
    size_t bytes = count_bytes(tensor, shape);
    char *data = allocate(tensor, bytes);
    FILE *file = open_tensor("input", i, "rb");
    CHECK(fread(data, 1, bytes, file) == bytes);
    fclose(file);
    inputs[i] = data;
  }

  void *outputs[MAX_COUNT];
  size_t output_bytes[MAX_COUNT];
  for (int i = 0; i < kiln_output_count(model, 0); ++i) {
    const kiln_tensor_info *tensor = kiln_output_info(model, 0, i);
    CHECK_OK(kiln_output_shape(instance, 0, dims, i, shape));
    output_bytes[i] = count_bytes(tensor, shape);
    outputs[i] = allocate(tensor, output_bytes[i]);
  }

  // The second call finds a used workspace and workers that are awake.
  for (int call = 0; call < 2; ++call)
    CHECK_OK(kiln_call(instance, 0, dims, inputs, outputs));

  for (int i = 0; i < kiln_output_count(model, 0); ++i) {
    FILE *file = open_tensor("output", i, "wb");
    CHECK(fwrite(outputs[i], 1, output_bytes[i], file) == output_bytes[i]);
    CHECK(fclose(file) == 0);
  }
  printf("%d,%s", count_threads(), kiln_cpu_variant(instance));
  kiln_destroy(instance);
  return 0;
}
