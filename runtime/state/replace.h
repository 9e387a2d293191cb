//===- replace.h - Replacing a file whole or not at all -------------------===//

#ifndef KILN_RUNTIME_STATE_REPLACE_H
#define KILN_RUNTIME_STATE_REPLACE_H

#include <stdint.h>

typedef struct kiln_span {
  const void *data;
  int64_t bytes;
} kiln_span;

/// Makes `parts`, one after another, the content of the file `path`. Whatever
/// happens, even a loss of power, the file is the old one or the new one.
/// Returns a status.
int kiln_replace_file(const char *path, const kiln_span *parts, int64_t count);

#endif // KILN_RUNTIME_STATE_REPLACE_H
