//===- header.h - Parsing the header of a safetensors file ----------------===//

#ifndef KILN_RUNTIME_STATE_HEADER_H
#define KILN_RUNTIME_STATE_HEADER_H

#include "kiln/runtime.h"

#include <stdbool.h>

typedef struct kiln_header_tensor {
  const char *name, *type;
  int64_t rank;
  const int64_t *shape;
  /// Counted from the end of the header.
  int64_t begin, end;
} kiln_header_tensor;

typedef struct kiln_header_pair {
  const char *key, *value;
} kiln_header_pair;

typedef struct kiln_header {
  /// A copy of the JSON, in which each string is decoded where it starts.
  char *text;
  int64_t *numbers;
  kiln_header_tensor *tensors;
  int64_t tensor_count;
  /// Sorted by key.
  kiln_header_pair *metadata;
  int64_t metadata_count;
} kiln_header;

/// Returns KILN_OK, KILN_BAD_FILE or KILN_OUT_OF_MEMORY, and sets no error.
/// kiln_header_free must follow in any case.
int kiln_header_parse(kiln_header *header, const char *json, int64_t bytes);
void kiln_header_free(kiln_header *header);

/// The metadata under the key that is `prefix` and then `name`, or null.
const char *kiln_header_find(const kiln_header *header, const char *prefix,
                             const char *name);

#endif // KILN_RUNTIME_STATE_HEADER_H
