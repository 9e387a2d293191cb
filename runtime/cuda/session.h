//===- session.h - Calling the CUDA driver --------------------------------===//

#ifndef KILN_RUNTIME_CUDA_SESSION_H
#define KILN_RUNTIME_CUDA_SESSION_H

#include "driver.h"
#include "kiln/abi.h"
#include "kiln/runtime.h"

#include <stdbool.h>

/// A series of calls to the driver on one thread. The first failure sets the
/// thread's error and stops the calls after it, so that few need a test.
typedef struct kiln_session {
  kiln_cu_driver driver;
  void *library;
  int device_count;
  int status;
  /// The context that has been pushed, if any.
  kiln_cu_context context;
} kiln_session;

/// Opens and starts the driver that `model` needs. Returns a status. A driver
/// has threads of its own, so it is never closed.
int kiln_session_open(kiln_session *session, const kiln_model *model);

/// Whether a driver was opened before this process was forked. It then has none
/// of its threads, and its locks and the runtime's may be held for ever, so
/// nothing may touch it.
bool kiln_driver_is_inherited(void);

/// Sets the error for that, and returns its status.
int kiln_refuse_inherited_driver(void);

/// Makes `context` current, even after a failure.
void kiln_session_use(kiln_session *session, kiln_cu_context context);

/// Gives the thread its own context back, and returns and clears the status.
int kiln_session_finish(kiln_session *session);

static inline bool kiln_session_ok(const kiln_session *session) {
  return session->status == KILN_OK;
}

/// As kiln_fail, unless the session has failed already. Returns false.
__attribute__((cold, format(printf, 3, 4))) bool
kiln_session_fail(kiln_session *session, int status, const char *format, ...);

/// Returns whether `result`, of the function at `offset` in the driver's table,
/// is success. If not, the session fails.
bool kiln_session_check(kiln_session *session, kiln_cu_result result,
                        size_t offset);

/// Calls the driver, even after a failure. Gives whether that succeeded.
#define KILN_CU_ALWAYS(session, function, ...)                                 \
  kiln_session_check(session, (session)->driver.function(__VA_ARGS__),         \
                     offsetof(kiln_cu_driver, function))

/// Calls the driver unless the session has failed. Gives whether all is well.
#define KILN_CU(session, function, ...)                                        \
  (kiln_session_ok(session) ? KILN_CU_ALWAYS(session, function, __VA_ARGS__)   \
                            : false)

/// The alignment of memory on a GPU.
enum { KILN_GPU_ALIGNMENT = 256 };

/// Allocates at least `bytes` in the current context, or fails and returns 0.
kiln_cu_pointer kiln_session_allocate(kiln_session *session, int ordinal,
                                      int64_t bytes, const char *purpose);

/// As calloc, but null always means that the session has failed.
void *kiln_session_calloc(kiln_session *session, int64_t count, size_t size);

/// Returns `items`, grown with zeros to hold the item `index`, and updates
/// `*count`. If there is no memory, fails and returns `items` as they were.
void *kiln_session_extend(kiln_session *session, void *items, int64_t *count,
                          int64_t index, size_t size);

#endif // KILN_RUNTIME_CUDA_SESSION_H
