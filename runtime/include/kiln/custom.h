//===- custom.h - The C functions behind custom ops -----------------------===//
//
// Valid C99 and C++; docs/custom-ops.md is its manual. Nothing here needs the
// runtime library. Fields are only ever added, at the end of kiln_custom_call.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_CUSTOM_H
#define KILN_CUSTOM_H

#include "runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/// A dense row-major tensor in the host's memory, aligned to its element.
typedef struct kiln_custom_tensor {
  /// It may be NULL if `count` is 0.
  void *data;
  /// A kiln_type.
  int64_t type;
  int64_t rank;
  const int64_t *shape;
  /// The number of elements.
  int64_t count;
} kiln_custom_tensor;

/// What a function is called with. None of it outlives the call.
typedef struct kiln_custom_call {
  /// The arguments of the declaration, in order. They must not be written.
  const kiln_custom_tensor *inputs;
  int64_t input_count;
  /// Its results, which overlap nothing. Every element must be written.
  const kiln_custom_tensor *outputs;
  int64_t output_count;
  /// The name of the model's node.
  const char *node;
  /// Room for a string that says why the function fails. It starts empty.
  char *message;
  size_t message_size;
} kiln_custom_call;

/// Returns 0, or any other number to fail the model's call.
typedef int (*kiln_custom_function)(const kiln_custom_call *call);

#ifdef __cplusplus
}
#define KILN_CUSTOM_LINKAGE extern "C" KILN_API
#else
#define KILN_CUSTOM_LINKAGE KILN_API
#endif

/// Begins the definition of the function `name`, whose parameter is `call`, so
/// that kiln finds it in C or C++ and under any default visibility.
#define KILN_CUSTOM_OP(name)                                                   \
  KILN_CUSTOM_LINKAGE int name(const kiln_custom_call *call);                  \
  int name(const kiln_custom_call *call)

#endif // KILN_CUSTOM_H
