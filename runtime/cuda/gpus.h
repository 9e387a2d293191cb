//===- gpus.h - An instance's use of GPUs ---------------------------------===//
//
// All that the rest of the runtime sees of CUDA. A function that returns `int`
// returns a status. The thread has its own context back when any of these
// returns, except for those that serve a running call.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_RUNTIME_CUDA_GPUS_H
#define KILN_RUNTIME_CUDA_GPUS_H

#include "../core/options.h"
#include "../core/plan.h"

typedef struct kiln_gpus kiln_gpus;

/// Sets up the GPUs of a model that has any, and puts the addresses of the
/// variables that live there in `variables`. Sets `*made` only on success.
int kiln_gpus_create(const kiln_model *model, const kiln_gpu_options *options,
                     void **variables, kiln_gpus **made);

/// Waits for the GPUs and frees everything. `gpus` may be null.
void kiln_gpus_destroy(kiln_gpus *gpus);

/// For `kiln_abi_context.gpu_constants`.
void *const *kiln_gpus_constants(const kiln_gpus *gpus);

/// Runs the entry of `plan`, and all that it asks of the GPUs.
int kiln_gpus_run(kiln_gpus *gpus, kiln_abi_context *context,
                  const kiln_plan *plan, const void *const *inputs,
                  void *const *outputs, void *workspace);

/// Copy between the host and `gpu`, after earlier calls, and wait for that.
int kiln_gpus_read(kiln_gpus *gpus, int64_t gpu, void *target,
                   const void *source, int64_t bytes);
int kiln_gpus_write(kiln_gpus *gpus, int64_t gpu, void *target,
                    const void *source, int64_t bytes);

//===----------------------------------------------------------------------===//
// For a running call, as `kiln_abi_services` describes
//===----------------------------------------------------------------------===//

int kiln_gpus_reserve(kiln_gpus *gpus, int64_t gpu, int64_t slot, int64_t bytes,
                      void **data);
void kiln_gpus_launch(kiln_gpus *gpus, int64_t gpu, int64_t kernel,
                      int64_t blocks, const int64_t *arguments, int64_t count);
void kiln_gpus_copy(kiln_gpus *gpus, int64_t gpu, void *target,
                    const void *source, int64_t bytes);
void kiln_gpus_send(kiln_gpus *gpus, int64_t channel, int64_t target_device,
                    void *target, int64_t source_device, const void *source,
                    int64_t bytes);
int kiln_gpus_recv(kiln_gpus *gpus, int64_t channel);

/// Starts the work that has been asked for, since the host is about to be busy.
void kiln_gpus_flush(kiln_gpus *gpus);

#endif // KILN_RUNTIME_CUDA_GPUS_H
