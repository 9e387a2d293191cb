//===- weights.c - The weights file that a model's instances share --------===//

#define _POSIX_C_SOURCE 200809L

#include "weights.h"

#include "../core/error.h"
#include "file.h"
#include "kiln/runtime.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/// The list is whole after each store, since a fork may come between any two.
static _Atomic(kiln_weights *) mapped_files;

/// Holds its owner's process id, so that a forked child can take it over.
static _Atomic pid_t lock_owner;

static void lock(void) {
  // The owner may be reading gigabytes.
  const struct timespec pause = {.tv_nsec = 200000};
  for (pid_t self = getpid(); atomic_exchange(&lock_owner, self) == self;)
    nanosleep(&pause, NULL);
}

static void unlock(void) { atomic_store(&lock_owner, 0); }

/// The records and their lists follow in the same block. Returns null if there
/// is no memory.
static kiln_weights *resolve(const kiln_model *model, char *data) {
  int64_t variable_count = model->variable_count;
  int64_t constant_count = model->gpu ? model->gpu->constant_count : 0;
  kiln_weights *weights =
      malloc(sizeof *weights +
             variable_count * (sizeof(kiln_abi_variable) + sizeof(void *)) +
             constant_count * (sizeof(kiln_abi_gpu_constant) + sizeof(void *)));
  if (!weights)
    return NULL;
  *weights = (kiln_weights){.data = data, .model = *model};

  kiln_abi_variable *variables = (kiln_abi_variable *)(weights + 1);
  const kiln_abi_variable **variable_list =
      (const kiln_abi_variable **)(variables + variable_count);
  for (int64_t i = 0; i < variable_count; ++i) {
    variables[i] = *model->variables[i];
    variables[i].initial = data + model->weights->variable_offsets[i];
    variable_list[i] = &variables[i];
  }
  weights->model.variables = variable_list;
  if (!model->gpu)
    return weights;

  kiln_abi_gpu_constant *constants =
      (kiln_abi_gpu_constant *)(variable_list + variable_count);
  const kiln_abi_gpu_constant **constant_list =
      (const kiln_abi_gpu_constant **)(constants + constant_count);
  for (int64_t i = 0; i < constant_count; ++i) {
    constants[i] = *model->gpu->constants[i];
    constants[i].data = data + model->weights->gpu_constant_offsets[i];
    constant_list[i] = &constants[i];
  }
  weights->gpu = *model->gpu;
  weights->gpu.constants = constant_list;
  weights->model.gpu = &weights->gpu;
  return weights;
}

static int load(const kiln_model *model, const char *path, const char *binary,
                kiln_weights **weights) {
  char *data = NULL;
  int status = kiln_map_weights_file(model, path, binary, &data);
  if (status != KILN_OK)
    return status;
  *weights = resolve(model, data);
  if (!*weights) {
    munmap(data, model->weights->header->bytes);
    return kiln_fail(KILN_OUT_OF_MEMORY, "out of memory for an instance");
  }
  (*weights)->next = mapped_files;
  mapped_files = *weights;
  return KILN_OK;
}

int kiln_weights_acquire(const kiln_model *model, const char *path,
                         kiln_weights **weights) {
  *weights = NULL;
  if (model->abi_version < 4 || !model->weights)
    return KILN_OK;
  // A library's constructor holds the loader's lock, and may want this one.
  const char *binary = kiln_find_binary(model);
  lock();
  *weights = mapped_files;
  while (*weights && (*weights)->model.weights != model->weights)
    *weights = (*weights)->next;
  int status = *weights ? KILN_OK : load(model, path, binary, weights);
  if (status == KILN_OK)
    ++(*weights)->user_count;
  unlock();
  return status;
}

void kiln_weights_release(kiln_weights *weights) {
  if (!weights)
    return;
  lock();
  int64_t user_count = --weights->user_count;
  if (user_count == 0) {
    kiln_weights *before = mapped_files;
    while (before && before->next != weights)
      before = before->next;
    if (before)
      before->next = weights->next;
    else
      mapped_files = weights->next;
  }
  unlock();
  if (user_count > 0)
    return;
  munmap(weights->data, weights->model.weights->header->bytes);
  free(weights);
}
