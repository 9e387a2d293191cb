//===- error.h - Each thread's last error ---------------------------------===//

#ifndef KILN_RUNTIME_CORE_ERROR_H
#define KILN_RUNTIME_CORE_ERROR_H

#include <stdarg.h>
#include <stdint.h>

/// Sets this thread's error and returns `status`.
__attribute__((cold, format(printf, 2, 3))) int
kiln_fail(int status, const char *format, ...);
__attribute__((cold, format(printf, 2, 0))) int
kiln_fail_with_list(int status, const char *format, va_list arguments);

/// Fails with KILN_OUT_OF_MEMORY for `bytes` that were meant for `purpose`.
int kiln_fail_allocation(const char *purpose, int64_t bytes);

/// Sets this thread's error as `kiln_abi_services.fail` describes, and returns
/// KILN_CHECK_FAILED.
int kiln_fail_check(const char *node, const char *message,
                    const int64_t *details, int64_t detail_count);

#endif // KILN_RUNTIME_CORE_ERROR_H
