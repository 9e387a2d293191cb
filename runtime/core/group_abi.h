//===- group_abi.h - What the runtime and a transport agree on ------------===//
//
// A transport, such as the MPI library, joins instances into a group. It links
// with no runtime, since a program may hold several: it reaches an instance's
// own through `kiln_abi_services.group_host`. As in kiln/abi.h, these records
// only grow at the end.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_RUNTIME_CORE_GROUP_ABI_H
#define KILN_RUNTIME_CORE_GROUP_ABI_H

#include "kiln/abi.h"

/// The first version of the ABI that has groups.
enum { KILN_GROUP_ABI_VERSION = 4 };

/// One instance's place in a group. Functions return a status.
typedef struct kiln_group {
  /// As the services of kiln/abi.h.
  int (*start)(struct kiln_group *group, int64_t channel,
               const kiln_abi_exchanged *tensors, int64_t count);
  int (*wait)(struct kiln_group *group, int64_t channel);
  int (*agree)(struct kiln_group *group);

  /// Does what it can without waiting, and returns whether any exchange is
  /// still under way. An error shows at the next `wait`.
  int (*progress)(struct kiln_group *group);

  /// Ends each call of an entry with a `fingerprint`, however far it got.
  /// Afterwards no exchange touches memory. Returns the call's status, which
  /// may be another rank's.
  int (*finish)(struct kiln_group *group, int status);

  void (*release)(struct kiln_group *group);
} kiln_group;

/// What a transport may ask of an instance. All but `enter` and the two for
/// errors need the instance to be taken.
typedef struct kiln_group_host {
  /// Take the instance for this thread, and let it go. They return a status.
  int (*enter)(kiln_abi_context *context);
  int (*leave)(kiln_abi_context *context, int status);

  /// As kiln_error, and a function that sets it and returns `status`.
  const char *(*get_error)(void);
  int (*set_error)(int status, const char *message);

  /// The variant that runs.
  const struct kiln_model *(*get_model)(kiln_abi_context *context);

  /// Setting a group, or null, releases the last.
  kiln_group *(*get_group)(kiln_abi_context *context);
  void (*set_group)(kiln_abi_context *context, kiln_group *group);

  /// Unless the user chose the number of threads, leaves room for `sharers`
  /// processes, this one included, on the CPUs that it may use.
  void (*share_cpus)(kiln_abi_context *context, int sharers);

  /// The bytes of a variable, and functions that copy it and return a status.
  int64_t (*measure_variable)(const kiln_abi_variable *variable);
  int (*get_variable)(kiln_abi_context *context, int64_t index, void *data);
  int (*set_variable)(kiln_abi_context *context, int64_t index,
                      const void *data);
} kiln_group_host;

#endif // KILN_RUNTIME_CORE_GROUP_ABI_H
