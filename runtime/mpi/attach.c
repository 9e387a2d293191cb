//===- attach.c - The functions of kiln/mpi.h -----------------------------===//

#define _GNU_SOURCE

#include "kiln/mpi.h"
#include "member.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

static kiln_abi_context *get_context(kiln_instance *instance) {
  return (kiln_abi_context *)instance;
}

/// Takes the instance. On success, `(*host)->leave` must follow.
static int enter(kiln_abi_context *context, const kiln_group_host **host) {
  if (!context)
    return KILN_INVALID_ARGUMENT;
  if (context->services->version < KILN_GROUP_ABI_VERSION) {
    context->services->fail(context, "",
                            "this runtime is older than libkiln_mpi; compile "
                            "the model again, with --distributed",
                            NULL, 0);
    return KILN_UNSUPPORTED;
  }
  *host = context->services->group_host;
  return (*host)->enter(context);
}

//===----------------------------------------------------------------------===//
// Comparing models
//===----------------------------------------------------------------------===//

/// One step of FNV-1a, on a whole word.
static uint64_t mix(uint64_t digest, uint64_t word) {
  return (digest ^ word) * UINT64_C(0x100000001B3);
}

static uint64_t mix_text(uint64_t digest, const char *text) {
  for (; *text; ++text)
    digest = mix(digest, (unsigned char)*text);
  return mix(digest, 0);
}

/// Returns 0 for a model that exchanges nothing.
static uint64_t digest_model(const kiln_group_host *host,
                             const struct kiln_model *model) {
  if (model->abi_version < KILN_GROUP_ABI_VERSION)
    return 0;
  uint64_t digest = 0;
  for (int64_t i = 0; i < model->entry_count; ++i)
    digest = mix(digest, model->entries[i]->fingerprint);
  for (int64_t i = 0; digest && i < model->variable_count; ++i) {
    const kiln_abi_variable *variable = model->variables[i];
    digest = mix_text(digest, variable->tensor->name);
    digest = mix(digest, host->measure_variable(variable));
  }
  return digest;
}

static int compare_with_first(kiln_member *member,
                              const struct kiln_model *model) {
  const kiln_group_host *host = member->host;
  uint64_t own[] = {digest_model(host, model),
                    mix_text(1, model->cpu_features)};
  uint64_t first[] = {own[0], own[1]};
  if (!kiln_links_check(&member->links, MPI_Bcast(first, 2, MPI_UINT64_T, 0,
                                                  member->links.communicator)))
    return kiln_member_status(member, KILN_OK);
  const char *complaint =
      own[0] == 0 ? "the model has no distributed step; compile it with --loss "
                    "and --distributed"
      : own[1] != first[1]
          ? "the model's code is for another CPU than on rank 0, and might "
            "round differently; give all ranks the same --cpu"
      : own[0] != first[0] ? "the model differs from that of rank 0; compile "
                             "the same one, with the same flags, for all ranks"
                           : NULL;
  return complaint ? host->set_error(KILN_INVALID_ARGUMENT, complaint)
                   : KILN_OK;
}

//===----------------------------------------------------------------------===//
// Sharing variables and CPUs
//===----------------------------------------------------------------------===//

static void broadcast(kiln_links *links, char *data, int64_t bytes) {
  const int64_t most = 1 << 30;
  for (int64_t done = 0; done < bytes; done += most)
    kiln_links_check(links,
                     MPI_Bcast(data + done,
                               (int)(bytes - done < most ? bytes - done : most),
                               MPI_BYTE, 0, links->communicator));
}

static int share_variables(kiln_member *member, kiln_abi_context *context) {
  const kiln_group_host *host = member->host;
  const struct kiln_model *model = host->get_model(context);
  kiln_links *links = &member->links;
  if (links->error != MPI_SUCCESS)
    return kiln_member_status(member, KILN_OK);
  int64_t largest = 1;
  for (int64_t i = 0; i < model->variable_count; ++i)
    if (host->measure_variable(model->variables[i]) > largest)
      largest = host->measure_variable(model->variables[i]);
  char *copy = malloc(largest);
  int status = kiln_share_failure(
      host, links->communicator,
      copy ? KILN_OK
           : host->set_error(KILN_OUT_OF_MEMORY,
                             "out of memory for a copy of a variable"));
  if (status != KILN_OK) {
    free(copy);
    return status;
  }
  // A rank whose GPU fails must still take part to the end.
  for (int64_t i = 0; i < model->variable_count; ++i) {
    if (links->rank == 0 && status == KILN_OK)
      status = host->get_variable(context, i, copy);
    broadcast(links, copy, host->measure_variable(model->variables[i]));
    if (links->rank != 0 && status == KILN_OK && links->error == MPI_SUCCESS)
      status = host->set_variable(context, i, copy);
  }
  free(copy);
  status = kiln_share_failure(host, links->communicator,
                              kiln_member_status(member, status));
  member->is_out_of_step = status != KILN_OK;
  return status;
}

/// The most ranks, this one included, that may use any one of its CPUs.
static int count_sharers(kiln_links *links) {
  MPI_Comm neighbours;
  if (!kiln_links_check(links, MPI_Comm_split_type(links->communicator,
                                                   MPI_COMM_TYPE_SHARED, 0,
                                                   MPI_INFO_NULL, &neighbours)))
    return 1;
  cpu_set_t own;
  bool is_known = sched_getaffinity(0, sizeof own, &own) == 0;
  int users[CPU_SETSIZE], most = 1;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu)
    users[cpu] = !is_known || CPU_ISSET(cpu, &own);
  kiln_links_check(links, MPI_Allreduce(MPI_IN_PLACE, users, CPU_SETSIZE,
                                        MPI_INT, MPI_SUM, neighbours));
  MPI_Comm_free(&neighbours);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu)
    if ((!is_known || CPU_ISSET(cpu, &own)) && users[cpu] > most)
      most = users[cpu];
  return most;
}

//===----------------------------------------------------------------------===//
// The interface
//===----------------------------------------------------------------------===//

static const char *explain_why_unusable(MPI_Comm communicator) {
  int is_initialized = 0, is_finalized = 0, joins_two = 0;
  MPI_Initialized(&is_initialized);
  MPI_Finalized(&is_finalized);
  if (!is_initialized || is_finalized)
    return "kiln_mpi_attach must come between MPI_Init and MPI_Finalize";
  if (communicator == MPI_COMM_NULL)
    return "the communicator is MPI_COMM_NULL";
  MPI_Comm_test_inter(communicator, &joins_two);
  return joins_two ? "kiln cannot train on an intercommunicator" : NULL;
}

static int attach(const kiln_group_host *host, kiln_abi_context *context,
                  MPI_Comm given) {
  const char *complaint = explain_why_unusable(given);
  if (complaint)
    return host->set_error(KILN_INVALID_ARGUMENT, complaint);
  MPI_Comm own;
  int result = MPI_Comm_dup(given, &own);
  if (result != MPI_SUCCESS)
    return kiln_report_mpi_error(host, result);
  kiln_member *member = kiln_member_create(host, own);
  int status = kiln_share_failure(
      host, own,
      member ? KILN_OK
             : host->set_error(KILN_OUT_OF_MEMORY, "out of memory for a rank"));
  if (!member) {
    MPI_Comm_free(&own);
    return status;
  }
  if (status == KILN_OK)
    status = kiln_share_failure(
        host, own, compare_with_first(member, host->get_model(context)));
  int sharers = status == KILN_OK ? count_sharers(&member->links) : 1;
  if (status == KILN_OK)
    status = share_variables(member, context);
  if (status != KILN_OK) {
    member->group.release(&member->group);
    return status;
  }
  host->set_group(context, &member->group);
  host->share_cpus(context, sharers);
  return KILN_OK;
}

int kiln_mpi_attach(kiln_instance *instance, MPI_Comm communicator) {
  kiln_abi_context *context = get_context(instance);
  const kiln_group_host *host = NULL;
  int status = enter(context, &host);
  if (status != KILN_OK)
    return status;
  return host->leave(context, attach(host, context, communicator));
}

int kiln_mpi_share(kiln_instance *instance) {
  kiln_abi_context *context = get_context(instance);
  const kiln_group_host *host = NULL;
  int status = enter(context, &host);
  if (status != KILN_OK)
    return status;
  kiln_member *member = (kiln_member *)host->get_group(context);
  return host->leave(context, member
                                  ? share_variables(member, context)
                                  : host->set_error(KILN_INVALID_ARGUMENT,
                                                    "kiln_mpi_share must "
                                                    "follow kiln_mpi_attach"));
}

int kiln_mpi_detach(kiln_instance *instance) {
  kiln_abi_context *context = get_context(instance);
  const kiln_group_host *host = NULL;
  int status = enter(context, &host);
  if (status != KILN_OK)
    return status;
  host->set_group(context, NULL);
  host->share_cpus(context, 1);
  return host->leave(context, KILN_OK);
}
