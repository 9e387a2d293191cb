//===- instance.h - The state of an instance ------------------------------===//

#ifndef KILN_RUNTIME_CORE_INSTANCE_H
#define KILN_RUNTIME_CORE_INSTANCE_H

#include "../cpu/pool.h"
#include "buffer.h"
#include "kiln/abi.h"
#include "kiln/runtime.h"
#include "plan.h"

#include <stdatomic.h>

/// What an instance holds for each entry of its model.
typedef struct kiln_entry_state {
  /// Questions about sizes have a plan of their own, so that they leave the
  /// shapes of kept outputs alone.
  kiln_plan call_plan, query_plan;
  /// Where each output of the latest call went.
  void **outputs;
} kiln_entry_state;

struct kiln_instance {
  kiln_abi_context context; ///< First, since compiled code casts to it.
  const kiln_model *model;
  atomic_bool is_busy;
  kiln_team team;
  kiln_buffer workspace;
  /// Holds the outputs passed as NULL. When a call reads one of them as an
  /// input, the two buffers change places.
  kiln_buffer kept, spare;
  /// The entry of the last call, or null if that failed.
  const kiln_entry_state *last_call;
  kiln_entry_state entries[];
};

/// What compiled code may ask of an instance.
extern const kiln_abi_services kiln_services;

#endif // KILN_RUNTIME_CORE_INSTANCE_H
