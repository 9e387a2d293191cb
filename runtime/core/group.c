//===- group.c - An instance as one of several ranks ----------------------===//

#include "group.h"

#include "../cpu/machine.h"
#include "error.h"
#include "instance.h"

#include <string.h>
#include <unistd.h>

static kiln_instance *get_instance(kiln_abi_context *context) {
  return (kiln_instance *)context;
}

static kiln_group *get_group(kiln_abi_context *context) {
  return get_instance(context)->group;
}

//===----------------------------------------------------------------------===//
// For compiled code
//===----------------------------------------------------------------------===//

int kiln_start_exchange(kiln_abi_context *context, int64_t channel,
                        const kiln_abi_exchanged *tensors, int64_t count) {
  kiln_group *group = get_group(context);
  if (group)
    return group->start(group, channel, tensors, count);
  for (const kiln_abi_exchanged *next = tensors; next < tensors + count; ++next)
    if (next->combiner == KILN_ABI_SUM_OF_LOWER && next->count > 0)
      memset(next->data, 0,
             next->count * kiln_type_size((kiln_type)next->type));
  return KILN_OK;
}

/// The group of an instance that is about to wait for it, or null.
static kiln_group *prepare_to_wait(kiln_abi_context *context) {
  kiln_instance *instance = get_instance(context);
  if (instance->group && instance->gpus)
    kiln_gpus_flush(instance->gpus);
  return instance->group;
}

int kiln_wait_exchange(kiln_abi_context *context, int64_t channel) {
  kiln_group *group = prepare_to_wait(context);
  return group ? group->wait(group, channel) : KILN_OK;
}

int kiln_agree(kiln_abi_context *context) {
  kiln_group *group = prepare_to_wait(context);
  return group ? group->agree(group) : KILN_OK;
}

typedef struct {
  kiln_abi_task task;
  const void *arguments;
  int64_t first;
} part;

static void run_part(const void *arguments, int64_t begin, int64_t end) {
  const part *own = arguments;
  own->task(own->arguments, own->first + begin, own->first + end);
}

void kiln_group_run(kiln_instance *instance, kiln_abi_task task,
                    const void *arguments, int64_t count, int64_t grain) {
  // A part ends in a barrier, so it must have several grains for each thread.
  enum { MOST_PARTS = 16, GRAINS_PER_THREAD = 4 };
  int64_t length = (count + MOST_PARTS - 1) / MOST_PARTS;
  int64_t shortest = (grain < 1       ? 1
                      : grain < count ? grain
                                      : count) *
                     GRAINS_PER_THREAD * instance->team.threads;
  length = length > shortest ? length : shortest;
  part next = {task, arguments, 0};
  while (next.first < count) {
    int64_t left = count - next.first;
    bool is_cut = instance->group->progress(instance->group) && left > length;
    kiln_team_run(&instance->team, run_part, &next, is_cut ? length : left,
                  grain);
    next.first += is_cut ? length : left;
  }
}

void kiln_leave_inherited_group(kiln_instance *instance) {
  if (instance->group && instance->group_process != getpid())
    instance->group = NULL;
}

int kiln_group_finish(kiln_instance *instance, int64_t entry, int status) {
  const kiln_model *model = instance->model;
  if (!instance->group || entry < 0 || entry >= model->entry_count ||
      !model->entries[entry]->fingerprint)
    return status;
  return instance->group->finish(instance->group, status);
}

//===----------------------------------------------------------------------===//
// For a transport
//===----------------------------------------------------------------------===//

static int enter(kiln_abi_context *context) {
  return kiln_enter(get_instance(context));
}

static int leave(kiln_abi_context *context, int status) {
  return kiln_leave(get_instance(context), status);
}

static int set_error(int status, const char *message) {
  return kiln_fail(status, "%s", message);
}

static const kiln_model *get_model(kiln_abi_context *context) {
  return get_instance(context)->model;
}

static void set_group(kiln_abi_context *context, kiln_group *group) {
  kiln_group *last = get_group(context);
  if (last)
    last->release(last);
  get_instance(context)->group = group;
  get_instance(context)->group_process = getpid();
}

static void share_cpus(kiln_abi_context *context, int sharers) {
  kiln_instance *instance = get_instance(context);
  if (!instance->has_default_threads)
    return;
  int cpus = kiln_count_cpus();
  kiln_team_free(&instance->team);
  kiln_team_init(&instance->team, cpus > sharers ? cpus / sharers : 1, cpus);
}

static int get_variable(kiln_abi_context *context, int64_t index, void *data) {
  return kiln_get_variable(get_instance(context), index, data);
}

static int set_variable(kiln_abi_context *context, int64_t index,
                        const void *data) {
  return kiln_set_variable(get_instance(context), index, data);
}

const kiln_group_host kiln_own_group_host = {
    .enter = enter,
    .leave = leave,
    .get_error = kiln_error,
    .set_error = set_error,
    .get_model = get_model,
    .get_group = get_group,
    .set_group = set_group,
    .share_cpus = share_cpus,
    .measure_variable = kiln_variable_bytes,
    .get_variable = get_variable,
    .set_variable = set_variable,
};
