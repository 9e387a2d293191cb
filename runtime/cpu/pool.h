//===- pool.h - The worker threads that instances share -------------------===//
//
// An instance runs its loops through a team. At the first loop of a call that
// is worth dividing, the team hires idle workers from the pool, and it keeps
// them until the call ends. It never waits for one: when others have them all,
// or threads cannot be started, the caller does the work itself.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_RUNTIME_CPU_POOL_H
#define KILN_RUNTIME_CPU_POOL_H

#include "kiln/abi.h"

#include <stdbool.h>

typedef struct kiln_team {
  int threads;     ///< The most that work on a loop, the caller included.
  int max_workers; ///< The size to which this team may grow the pool.
  bool is_in_call; ///< Whether this call has made sure of the pool yet.
  int hired;
  struct kiln_pool *pool;
  struct kiln_desk *desk;
} kiln_team;

/// Starts no thread and allocates nothing.
void kiln_team_init(kiln_team *team, int threads, int cpus);

/// The last team to go stops the pool's threads and waits for them.
void kiln_team_free(kiln_team *team);

/// As `kiln_abi_services.parallel_for`.
void kiln_team_run(kiln_team *team, kiln_abi_task task, const void *arguments,
                   int64_t count, int64_t grain);

/// Ends a call, freeing its workers for other teams.
void kiln_team_dismiss(kiln_team *team);

#endif // KILN_RUNTIME_CPU_POOL_H
