//===- error.c - Each thread's last error ---------------------------------===//
//
// The text is not _Thread_local: in a library that was opened at run time, the
// loader allocates that at its first use, and aborts if there is no memory.
//
//===----------------------------------------------------------------------===//

#define _POSIX_C_SOURCE 200809L

#include "error.h"

#include "buffer.h"
#include "kiln/runtime.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A node's name gets only part of the text, to leave room for the message.
enum { ERROR_BYTES = 2048, NODE_BYTES = 1024, NO_KEY = -1 };

/// The key of each thread's text, from the first error on.
static _Atomic int64_t text_key = NO_KEY;

/// Whether some thread has had no room for an error.
static atomic_bool has_lost_error;

static char *find_text(void) {
  int64_t key = text_key;
  return key == NO_KEY ? NULL : pthread_getspecific((pthread_key_t)key);
}

static int64_t make_key(void) {
  // The destructor is libc's, so a thread may end while this code is unloaded.
  int64_t known = text_key;
  pthread_key_t key;
  if (known != NO_KEY || pthread_key_create(&key, free) != 0)
    return known;
  if (atomic_compare_exchange_strong(&text_key, &known, key))
    return key;
  pthread_key_delete(key);
  return known;
}

/// Returns room for this thread's error, or null if there is none.
static char *make_text(void) {
  char *text = find_text();
  if (text)
    return text;
  int64_t key = make_key();
  text = key == NO_KEY ? NULL : malloc(ERROR_BYTES);
  if (text && pthread_setspecific((pthread_key_t)key, text) == 0)
    return text;
  free(text);
  has_lost_error = true;
  return NULL;
}

/// A process has few keys, so a library that is closed gives its own back.
__attribute__((destructor)) static void delete_key(void) {
  char *text = find_text();
  int64_t key = atomic_exchange(&text_key, NO_KEY);
  if (key != NO_KEY)
    pthread_key_delete((pthread_key_t)key);
  free(text);
}

const char *kiln_error(void) {
  const char *text = find_text();
  if (text)
    return text;
  return has_lost_error ? "out of memory, even for an error's text" : "";
}

int kiln_fail_with_list(int status, const char *format, va_list arguments) {
  char *text = make_text();
  if (text)
    vsnprintf(text, ERROR_BYTES, format, arguments);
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
  char *text = make_text(), *out = text;
  if (!text)
    return KILN_CHECK_FAILED;
  if (node && *node)
    out += snprintf(out, ERROR_BYTES, "node '%.*s%s': ", NODE_BYTES, node,
                    strlen(node) > NODE_BYTES ? "..." : "");

  const size_t number_bytes = sizeof "-9223372036854775808";
  while (*message && out + number_bytes < text + ERROR_BYTES) {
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
