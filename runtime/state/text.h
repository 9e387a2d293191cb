//===- text.h - Text that is built in memory ------------------------------===//
//
// glibc's open_memstream drops what it has no memory for, and does not say so.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_RUNTIME_STATE_TEXT_H
#define KILN_RUNTIME_STATE_TEXT_H

#include <stdbool.h>
#include <stdint.h>

/// All zeros is an empty text. Its owner frees `data`.
typedef struct kiln_text {
  char *data;
  int64_t bytes, capacity;
  /// Memory ran out, so some of the text is missing.
  bool has_failed;
} kiln_text;

__attribute__((format(printf, 2, 3))) void
kiln_text_add(kiln_text *text, const char *format, ...);

/// Adds `string` in quotes, as JSON.
void kiln_text_add_string(kiln_text *text, const char *string);

#endif // KILN_RUNTIME_STATE_TEXT_H
