//===- error.c - Each thread's last error ---------------------------------===//

#include "error.h"

#include "buffer.h"
#include "kiln/runtime.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

// The buffer is fixed so that running out of memory can be reported too. A
// node's name gets only part of it, to leave room for the message.
enum { ERROR_BYTES = 2048, NODE_BYTES = 1024 };
static _Thread_local char last_error[ERROR_BYTES];

const char *kiln_error(void) { return last_error; }

int kiln_fail_with_list(int status, const char *format, va_list arguments) {
  vsnprintf(last_error, sizeof last_error, format, arguments);
  return status;
}

int kiln_fail(int status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  kiln_fail_with_list(status, format, arguments);
  va_end(arguments);
  return status;
}

int kiln_fail_allocation(const char *purpose, int64_t bytes) {
  if (bytes > KILN_MAX_BYTES)
    return kiln_fail(KILN_OUT_OF_MEMORY,
                     "out of memory: no machine has room for %s", purpose);
  return kiln_fail(KILN_OUT_OF_MEMORY,
                   "out of memory: cannot allocate %" PRId64 " bytes for %s",
                   bytes, purpose);
}

/// If `text` starts with "{N}" for an N below `count`, sets `*index` to N and
/// returns the length. Otherwise returns 0.
static size_t match_detail(const char *text, int64_t count, int64_t *index) {
  if (text[0] != '{')
    return 0;
  size_t end = 1;
  for (*index = 0; text[end] >= '0' && text[end] <= '9' && *index < count;)
    *index = *index * 10 + (text[end++] - '0');
  return end > 1 && text[end] == '}' && *index < count ? end + 1 : 0;
}

int kiln_fail_check(const char *node, const char *message,
                    const int64_t *details, int64_t detail_count) {
  char *out = last_error;
  if (node && *node)
    out += snprintf(out, ERROR_BYTES, "node '%.*s%s': ", NODE_BYTES, node,
                    strlen(node) > NODE_BYTES ? "..." : "");

  const size_t number_bytes = sizeof "-9223372036854775808";
  while (*message && out + number_bytes < last_error + ERROR_BYTES) {
    int64_t index = 0;
    size_t length = match_detail(message, detail_count, &index);
    if (length) {
      out += snprintf(out, number_bytes, "%" PRId64, details[index]);
      message += length;
    } else {
      *out++ = *message;
      message += message[0] == '{' && message[1] == '{' ? 2 : 1;
    }
  }
  *out = '\0';
  return KILN_CHECK_FAILED;
}
