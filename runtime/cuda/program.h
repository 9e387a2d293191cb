//===- program.h - What a model's instances share on their GPUs -----------===//

#ifndef KILN_RUNTIME_CUDA_PROGRAM_H
#define KILN_RUNTIME_CUDA_PROGRAM_H

#include "session.h"

/// One of the machine's GPUs, with the model loaded on it.
typedef struct kiln_device {
  int ordinal;
  kiln_cu_device handle;
  /// The primary context, which the caller's own CUDA code shares.
  kiln_cu_context context;
  kiln_cu_module loaded;
  kiln_cu_function *functions;
  kiln_cu_pointer constants;
} kiln_device;

typedef struct kiln_program {
  struct kiln_program *next;
  int64_t user_count;
  const kiln_abi_gpu *gpu;
  void *library;
  /// The address of each constant.
  void **constants;
  /// The model's GPU `n` is `devices[n % device_count]`.
  int device_count;
  kiln_device devices[];
} kiln_program;

/// Finds or loads `model` with its GPU 0 on the machine's GPU `first`. Returns
/// null if the session fails.
kiln_program *kiln_program_acquire(kiln_session *session,
                                   const kiln_model *model, int first);

/// The last user unloads the program.
void kiln_program_release(kiln_session *session, kiln_program *program);

#endif // KILN_RUNTIME_CUDA_PROGRAM_H
