//===- instance.h - The state of an instance ------------------------------===//

#ifndef KILN_RUNTIME_CORE_INSTANCE_H
#define KILN_RUNTIME_CORE_INSTANCE_H

#include "../cpu/pool.h"
#include "../cuda/gpus.h"
#include "../weights/weights.h"
#include "buffer.h"
#include "kiln/abi.h"
#include "kiln/runtime.h"
#include "plan.h"
#include "profiler.h"
#include "variables.h"

#include <stdatomic.h>

/// Holds outputs that were passed as NULL. When a call reads one of them as an
/// input, the two buffers change places.
typedef struct kiln_store {
  kiln_buffer kept, spare;
} kiln_store;

/// An output whose size depends on data.
typedef struct kiln_sized_output {
  kiln_store store;
  int64_t *shape;
} kiln_sized_output;

/// What an instance holds for each entry of its model.
typedef struct kiln_entry_state {
  /// Questions about sizes have a plan of their own, so that they leave the
  /// shapes of kept outputs alone.
  kiln_plan call_plan, query_plan;
  /// Where each output of the latest call went.
  void **outputs;
  /// One for each output, though only those sized by data use theirs.
  kiln_sized_output *sized;
} kiln_entry_state;

struct kiln_instance {
  kiln_abi_context context; ///< First, since compiled code casts to it.
  /// The variant for this CPU, of the model that kiln_create was given.
  const kiln_model *model, *public_model;
  atomic_bool is_busy;
  kiln_team team;
  /// Whether nobody chose the size of the team.
  bool has_default_threads;
  /// Null unless a transport has made the instance one of several ranks.
  struct kiln_group *group;
  /// The process that joined the group.
  int64_t group_process;
  kiln_buffer workspace;
  kiln_variables variables;
  /// Null unless the model has a weights file. Then `model` is in here.
  kiln_weights *weights;
  /// Null for a model that runs on the CPU alone.
  kiln_gpus *gpus;
  /// For the kept outputs whose sizes are known before the call.
  kiln_store store;
  /// The memory that compiled code has asked for with `reserve`.
  kiln_buffer *slots;
  int64_t slot_count;
  /// Null until a profile is started.
  kiln_profiler *profiler;
  /// The entry that is running.
  kiln_entry_state *current_call;
  /// The entry of the last call, or null if that failed.
  const kiln_entry_state *last_call;
  kiln_entry_state entries[];
};

/// Takes the instance for this thread. On success, kiln_leave must follow.
int kiln_enter(kiln_instance *instance);

/// Lets go of the instance, and returns `status`.
static inline int kiln_leave(kiln_instance *instance, int status) {
  atomic_store_explicit(&instance->is_busy, false, memory_order_release);
  return status;
}

/// What compiled code may ask of an instance.
extern const kiln_abi_services kiln_services;

#endif // KILN_RUNTIME_CORE_INSTANCE_H
