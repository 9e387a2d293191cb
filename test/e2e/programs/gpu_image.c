//===- gpu_image.c - What an object would hand to the CUDA driver ---------===//

#include "kiln/abi.h"
#include "learner.h"

#include <inttypes.h>
#include <stdio.h>

int main(void) {
  const kiln_abi_gpu *gpu = learner_model.gpu;
  printf("%s %" PRId64 " %" PRId64 "\n", gpu->driver, gpu->driver_version,
         gpu->compute_capability);
  for (int64_t i = 0; i < gpu->kernel_count; ++i)
    printf("%s %" PRId64 " %" PRId64 "\n", gpu->kernels[i]->name,
           gpu->kernels[i]->threads, gpu->kernels[i]->shared_bytes);
  printf("\n%s", (const char *)gpu->image);
  return 0;
}
