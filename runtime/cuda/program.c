//===- program.c - What a model's instances share on their GPUs -----------===//

#include "program.h"

#include "../core/buffer.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t programs_lock = PTHREAD_MUTEX_INITIALIZER;
static kiln_program *programs;

static int get_attribute(kiln_session *session, const kiln_device *device,
                         int attribute) {
  int value = 0;
  KILN_CU(session, get_device_attribute, &value, attribute, device->handle);
  return value;
}

/// Checks that the chip can run every kernel.
static void check_chip(kiln_session *session, const kiln_model *model,
                       const kiln_device *device) {
  char name[128] = "";
  KILN_CU(session, get_device_name, name, sizeof name - 1, device->handle);
  int major = get_attribute(session, device,
                            KILN_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  int minor = get_attribute(session, device,
                            KILN_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  int needed = (int)model->gpu->compute_capability;
  if (major * 10 + minor < needed)
    kiln_session_fail(session, KILN_UNSUPPORTED,
                      "model '%s' needs a GPU of compute capability %d.%d or "
                      "later, but GPU %d (%s) has %d.%d; use a newer GPU, or "
                      "compile it with a --gpu that fits or --target cpu",
                      model->name, needed / 10, needed % 10, device->ordinal,
                      name, major, minor);

  int limit =
      get_attribute(session, device,
                    KILN_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  for (int64_t i = 0; i < model->gpu->kernel_count; ++i)
    if (model->gpu->kernels[i]->shared_bytes > limit)
      kiln_session_fail(session, KILN_UNSUPPORTED,
                        "model '%s' needs %" PRId64 " bytes of shared memory "
                        "in a block, but GPU %d (%s) has %d; compile it with "
                        "--gpu sm_%d%d",
                        model->name, model->gpu->kernels[i]->shared_bytes,
                        device->ordinal, name, limit, major, minor);
}

static void load_module(kiln_session *session, const kiln_model *model,
                        kiln_device *device) {
  char log[1024] = "";
  int options[] = {KILN_CU_JIT_ERROR_LOG_BUFFER,
                   KILN_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, (void *)(uintptr_t)(sizeof log - 1)};
  kiln_cu_module loaded = NULL;
  kiln_cu_result result = session->driver.load_module(
      &loaded, model->gpu->image, 2, options, values);
  if (result == KILN_CUDA_SUCCESS)
    device->loaded = loaded;
  else if (result == KILN_CUDA_ERROR_UNSUPPORTED_PTX_VERSION ||
           result == KILN_CUDA_ERROR_NO_BINARY_FOR_GPU ||
           result == KILN_CUDA_ERROR_JIT_COMPILER_NOT_FOUND)
    kiln_session_fail(session, KILN_UNSUPPORTED,
                      "the CUDA driver cannot compile model '%s' for GPU %d "
                      "(error %d); update or reinstall NVIDIA's driver, or "
                      "compile it with another --gpu%s%s",
                      model->name, device->ordinal, result, *log ? "\n" : "",
                      log);
  else if (*log && result != KILN_CUDA_ERROR_OUT_OF_MEMORY)
    kiln_session_fail(session, KILN_DEVICE_ERROR,
                      "the CUDA driver rejects the kernels of model '%s' "
                      "(error %d):\n%s",
                      model->name, result, log);
  kiln_session_check(session, result, offsetof(kiln_cu_driver, load_module));
}

static void load_kernels(kiln_session *session, const kiln_model *model,
                         kiln_device *device) {
  const kiln_abi_gpu *gpu = model->gpu;
  device->functions = (kiln_cu_function *)kiln_session_calloc(
      session, gpu->kernel_count, sizeof(kiln_cu_function));
  if (!kiln_session_ok(session) || gpu->kernel_count == 0)
    return;
  load_module(session, model, device);
  for (int64_t i = 0; i < gpu->kernel_count; ++i) {
    const kiln_abi_gpu_kernel *kernel = gpu->kernels[i];
    KILN_CU(session, get_function, &device->functions[i], device->loaded,
            kernel->name);
    // A block gets 48 KiB, static and dynamic together, unless it asks.
    if (kernel->shared_bytes)
      KILN_CU(session, set_function_attribute, device->functions[i],
              KILN_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
              (int)kernel->shared_bytes);
  }
}

static void load_constants(kiln_session *session, kiln_program *program,
                           int index) {
  const kiln_abi_gpu *gpu = program->gpu;
  kiln_device *device = &program->devices[index];
  int64_t total = 0;
  for (int64_t i = 0; i < gpu->constant_count; ++i)
    if (gpu->constants[i]->gpu % program->device_count == index)
      total += kiln_align(gpu->constants[i]->bytes, KILN_GPU_ALIGNMENT);
  if (total == 0)
    return;
  device->constants =
      kiln_session_allocate(session, device->ordinal, total, "the weights");
  // The default stream would wait for the caller's own work.
  kiln_cu_stream stream = NULL;
  if (!KILN_CU(session, create_stream, &stream, KILN_CU_STREAM_NON_BLOCKING))
    return;
  kiln_cu_pointer next = device->constants;
  for (int64_t i = 0; i < gpu->constant_count; ++i) {
    const kiln_abi_gpu_constant *constant = gpu->constants[i];
    if (constant->gpu % program->device_count != index)
      continue;
    if (constant->bytes)
      KILN_CU(session, upload, next, constant->data, constant->bytes, stream);
    program->constants[i] = (void *)(uintptr_t)next;
    next += kiln_align(constant->bytes, KILN_GPU_ALIGNMENT);
  }
  KILN_CU_ALWAYS(session, synchronize_stream, stream);
  KILN_CU_ALWAYS(session, destroy_stream, stream);
}

/// Lets copies between GPUs bypass the host. They work without this, so no
/// failure matters.
static void connect_peers(kiln_session *session, const kiln_program *program) {
  for (int i = 0; i < program->device_count; ++i) {
    kiln_session_use(session, program->devices[i].context);
    for (int j = 0; kiln_session_ok(session) && j < program->device_count;
         ++j) {
      int can = 0;
      if (i != j)
        session->driver.can_access_peer(&can, program->devices[i].handle,
                                        program->devices[j].handle);
      if (can)
        session->driver.enable_peer(program->devices[j].context, 0);
    }
  }
}

static void unload(kiln_session *session, kiln_program *program) {
  for (int i = 0; i < program->device_count; ++i) {
    kiln_device *device = &program->devices[i];
    free((void *)device->functions);
    if (!device->context)
      continue;
    kiln_session_use(session, device->context);
    if (device->constants)
      session->driver.free(device->constants);
    if (device->loaded)
      session->driver.unload_module(device->loaded);
    kiln_session_use(session, NULL);
    session->driver.release_context(device->handle);
  }
  free((void *)program->constants);
  free(program);
}

static kiln_program *load(kiln_session *session, const kiln_model *model,
                          int first) {
  const kiln_abi_gpu *gpu = model->gpu;
  int count = gpu->gpu_count > 1 ? (int)gpu->gpu_count : 1;
  count = count < session->device_count ? count : session->device_count;
  kiln_program *program = kiln_session_calloc(
      session, 1, sizeof *program + count * sizeof(kiln_device));
  if (!program)
    return NULL;
  program->gpu = gpu;
  program->library = session->library;
  program->device_count = count;
  program->constants = (void **)kiln_session_calloc(
      session, gpu->constant_count, sizeof(void *));
  for (int i = 0; i < count; ++i) {
    kiln_device *device = &program->devices[i];
    device->ordinal = (first + i) % session->device_count;
    KILN_CU(session, get_device, &device->handle, device->ordinal);
    check_chip(session, model, device);
    kiln_cu_context context = NULL;
    if (!KILN_CU(session, retain_context, &context, device->handle))
      break;
    device->context = context;
    kiln_session_use(session, context);
    load_kernels(session, model, device);
    load_constants(session, program, i);
  }
  if (kiln_session_ok(session))
    connect_peers(session, program);
  if (kiln_session_ok(session))
    return program;
  unload(session, program);
  return NULL;
}

kiln_program *kiln_program_acquire(kiln_session *session,
                                   const kiln_model *model, int first) {
  if (first >= session->device_count)
    kiln_session_fail(session, KILN_INVALID_ARGUMENT,
                      "there is no GPU %d; the CUDA driver finds %d", first,
                      session->device_count);
  if (model->gpu->is_strict && model->gpu->gpu_count > session->device_count)
    kiln_session_fail(session, KILN_UNSUPPORTED,
                      "model '%s' needs %" PRId64 " GPUs, but the CUDA driver "
                      "finds %d; check CUDA_VISIBLE_DEVICES, or compile it "
                      "with a --place that fits",
                      model->name, model->gpu->gpu_count,
                      session->device_count);
  if (!kiln_session_ok(session))
    return NULL;

  pthread_mutex_lock(&programs_lock);
  kiln_program *program = programs;
  while (program &&
         (program->gpu != model->gpu || program->library != session->library ||
          program->devices[0].ordinal != first))
    program = program->next;
  if (!program && (program = load(session, model, first))) {
    program->next = programs;
    programs = program;
  }
  if (program)
    ++program->user_count;
  pthread_mutex_unlock(&programs_lock);
  return program;
}

void kiln_program_release(kiln_session *session, kiln_program *program) {
  pthread_mutex_lock(&programs_lock);
  if (--program->user_count == 0) {
    kiln_program **link = &programs;
    while (*link != program)
      link = &(*link)->next;
    *link = program->next;
    unload(session, program);
  }
  pthread_mutex_unlock(&programs_lock);
}
