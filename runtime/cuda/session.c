//===- session.c - Calling the CUDA driver --------------------------------===//

#define _GNU_SOURCE

#include "session.h"

#include "../core/buffer.h"
#include "../core/error.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/// In the order of the table's fields.
#define SYMBOL(name, symbol, parameters) #symbol,
static const char *const symbols[] = {KILN_CU_FUNCTIONS(SYMBOL)};
enum { SYMBOL_COUNT = sizeof symbols / sizeof *symbols };
_Static_assert(sizeof(kiln_cu_driver) == SYMBOL_COUNT * sizeof(void *),
               "the table is an array of addresses");

#define OR_USE_CPU ", or compile it with --target cpu"

/// The process that opened a driver, if any has.
static _Atomic pid_t driver_process;

bool kiln_driver_is_inherited(void) {
  return driver_process && driver_process != getpid();
}

int kiln_refuse_inherited_driver(void) {
  return kiln_fail(KILN_UNSUPPORTED,
                   "CUDA does not work in a process that was forked after its "
                   "parent had used it; fork before kiln_create, or start a "
                   "new program");
}

bool kiln_session_fail(kiln_session *session, int status, const char *format,
                       ...) {
  if (!kiln_session_ok(session))
    return false;
  va_list arguments;
  va_start(arguments, format);
  session->status = kiln_fail_with_list(status, format, arguments);
  va_end(arguments);
  return false;
}

/// Whether the driver refuses all later work in the context, as it does after a
/// kernel has crashed.
static bool spoils_context(kiln_cu_result result) {
  return result == KILN_CUDA_ERROR_ILLEGAL_ADDRESS ||
         result == KILN_CUDA_ERROR_LAUNCH_TIMEOUT ||
         (result >= KILN_CUDA_ERROR_HARDWARE_STACK_ERROR &&
          result <= KILN_CUDA_ERROR_LAUNCH_FAILED);
}

bool kiln_session_check(kiln_session *session, kiln_cu_result result,
                        size_t offset) {
  if (result == KILN_CUDA_SUCCESS)
    return true;
  const char *name = NULL, *text = NULL;
  session->driver.get_error_name(result, &name);
  session->driver.get_error_text(result, &text);
  bool is_full = result == KILN_CUDA_ERROR_OUT_OF_MEMORY;
  return kiln_session_fail(
      session, is_full ? KILN_OUT_OF_MEMORY : KILN_DEVICE_ERROR,
      "the CUDA driver failed in %s with error %d, %s: %s%s",
      symbols[offset / sizeof(void *)], result, name ? name : "unknown",
      text ? text : "no description",
      is_full ? "; free some of the GPU's memory"
      : spoils_context(result)
          ? "; the GPU will take no more work from this process, so restart it"
          : "");
}

/// Fills in the table, and returns the first symbol that is missing, if any.
static const char *find_functions(kiln_session *session) {
  const char *missing = NULL;
  for (int i = SYMBOL_COUNT - 1; i >= 0; --i) {
    void *address = dlsym(session->library, symbols[i]);
    memcpy((char *)&session->driver + i * sizeof address,
           (const void *)&address, sizeof address);
    missing = address ? missing : symbols[i];
  }
  return missing;
}

static int check_version(const kiln_session *session, const kiln_model *model,
                         const char *path) {
  int version = 0;
  if (!session->driver.get_version ||
      session->driver.get_version(&version) != KILN_CUDA_SUCCESS || !version)
    return kiln_fail(KILN_UNSUPPORTED,
                     "model '%s' needs the CUDA driver, but '%s' is only a "
                     "stub, or another library; install NVIDIA's driver ahead "
                     "of it on the library path" OR_USE_CPU,
                     model->name, path);
  int needed = (int)model->gpu->driver_version;
  if (version >= needed)
    return KILN_OK;
  return kiln_fail(KILN_UNSUPPORTED,
                   "model '%s' needs a driver for CUDA %d.%d or later, but "
                   "this one is for CUDA %d.%d; update NVIDIA's driver",
                   model->name, needed / 1000, needed % 1000 / 10,
                   version / 1000, version % 1000 / 10);
}

int kiln_session_open(kiln_session *session, const kiln_model *model) {
  if (kiln_driver_is_inherited())
    return kiln_refuse_inherited_driver();
  // As secure_getenv, which Bionic lacks.
  const char *path = getauxval(AT_SECURE) ? NULL : getenv("KILN_CUDA_DRIVER");
  if (!path || !*path)
    path = model->gpu->driver;
  *session = (kiln_session){.library = dlopen(path, RTLD_NOW | RTLD_LOCAL)};
  if (!session->library)
    return kiln_fail(KILN_UNSUPPORTED,
                     "model '%s' needs the CUDA driver, which cannot be opened "
                     "(%s); install NVIDIA's driver, name its library in "
                     "KILN_CUDA_DRIVER, or compile the model with --target cpu",
                     model->name, dlerror());
  driver_process = getpid();
  const char *missing = find_functions(session);
  int status = check_version(session, model, path);
  if (status != KILN_OK)
    return status;
  if (missing)
    return kiln_fail(KILN_UNSUPPORTED,
                     "the CUDA driver '%s' lacks %s; update NVIDIA's driver",
                     path, missing);

  kiln_cu_result result = session->driver.init(0);
  if (result != KILN_CUDA_ERROR_NO_DEVICE &&
      kiln_session_check(session, result, offsetof(kiln_cu_driver, init)))
    KILN_CU(session, count_devices, &session->device_count);
  if (!session->device_count)
    kiln_session_fail(
        session, KILN_UNSUPPORTED,
        "model '%s' needs a GPU, but the CUDA driver finds no "
        "device; check nvidia-smi and CUDA_VISIBLE_DEVICES" OR_USE_CPU,
        model->name);
  return kiln_session_finish(session);
}

void kiln_session_use(kiln_session *session, kiln_cu_context context) {
  if (session->context == context)
    return;
  kiln_cu_context popped = NULL;
  if (session->context)
    KILN_CU_ALWAYS(session, pop_context, &popped);
  session->context = NULL;
  if (context && KILN_CU_ALWAYS(session, push_context, context))
    session->context = context;
}

int kiln_session_finish(kiln_session *session) {
  kiln_session_use(session, NULL);
  int status = session->status;
  session->status = KILN_OK;
  return status;
}

kiln_cu_pointer kiln_session_allocate(kiln_session *session, int ordinal,
                                      int64_t bytes, const char *purpose) {
  if (bytes > KILN_MAX_BYTES)
    kiln_session_fail(session, KILN_OUT_OF_MEMORY,
                      "out of memory: no GPU has room for %s", purpose);
  if (!kiln_session_ok(session))
    return 0;
  kiln_cu_pointer data = 0;
  kiln_cu_result result = session->driver.allocate(&data, bytes ? bytes : 1);
  if (result == KILN_CUDA_ERROR_OUT_OF_MEMORY) {
    size_t available = 0, total = 0;
    session->driver.get_memory_info(&available, &total);
    kiln_session_fail(session, KILN_OUT_OF_MEMORY,
                      "out of memory on GPU %d: cannot allocate %" PRId64
                      " bytes for %s, with %zu of %zu free; use smaller sizes, "
                      "or free some of the GPU's memory",
                      ordinal, bytes, purpose, available, total);
  }
  return kiln_session_check(session, result, offsetof(kiln_cu_driver, allocate))
             ? data
             : 0;
}

void *kiln_session_extend(kiln_session *session, void *items, int64_t *count,
                          int64_t index, size_t size) {
  if (index < *count)
    return items;
  int64_t wanted = 2 * *count > index ? 2 * *count : index + 1;
  char *grown = realloc(items, wanted * size);
  if (!grown) {
    kiln_session_fail(session, KILN_OUT_OF_MEMORY,
                      "out of memory for the records of a GPU's work");
    return items;
  }
  memset(grown + *count * size, 0, (wanted - *count) * size);
  *count = wanted;
  return grown;
}

void *kiln_session_calloc(kiln_session *session, int64_t count, size_t size) {
  int64_t none = 0;
  return kiln_session_extend(session, NULL, &none, count ? count - 1 : 0, size);
}
