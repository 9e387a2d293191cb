//===- group.h - An instance as one of several ranks ----------------------===//

#ifndef KILN_RUNTIME_CORE_GROUP_H
#define KILN_RUNTIME_CORE_GROUP_H

#include "group_abi.h"
#include "kiln/runtime.h"

extern const kiln_group_host kiln_own_group_host;

/// The services of kiln/abi.h.
int kiln_start_exchange(kiln_abi_context *context, int64_t channel,
                        const kiln_abi_exchanged *tensors, int64_t count);
int kiln_wait_exchange(kiln_abi_context *context, int64_t channel);
int kiln_agree(kiln_abi_context *context);

/// As kiln_team_run, for an instance that has a group. Exchanges move only
/// while this thread tends them, so it does that between parts of the loop.
void kiln_group_run(kiln_instance *instance, kiln_abi_task task,
                    const void *arguments, int64_t count, int64_t grain);

/// Ends a call of `entry` that has come to `status`, and returns the status
/// that the ranks share.
int kiln_group_finish(kiln_instance *instance, int64_t entry, int status);

/// A forked child is no rank, and must not touch its parent's links to them.
void kiln_leave_inherited_group(kiln_instance *instance);

#endif // KILN_RUNTIME_CORE_GROUP_H
