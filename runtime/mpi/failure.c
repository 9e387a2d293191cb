//===- failure.c - Failing on all ranks at once ---------------------------===//

#include "member.h"

#include "kiln/runtime.h"

#include <stdio.h>

enum { MESSAGE_BYTES = 2048 };

int kiln_report_mpi_error(const kiln_group_host *host, int result) {
  char reason[MPI_MAX_ERROR_STRING] = "", message[MPI_MAX_ERROR_STRING + 64];
  int length = 0;
  MPI_Error_string(result, reason, &length);
  snprintf(message, sizeof message, "the ranks cannot communicate: %s", reason);
  return host->set_error(KILN_IO_ERROR, message);
}

int kiln_member_status(const kiln_member *member, int status) {
  return member->links.error == MPI_SUCCESS
             ? status
             : kiln_report_mpi_error(member->host, member->links.error);
}

int kiln_share_failure(const kiln_group_host *host, MPI_Comm communicator,
                       int status) {
  int rank = 0, size = 0;
  MPI_Comm_rank(communicator, &rank);
  MPI_Comm_size(communicator, &size);
  int lowest = status == KILN_OK ? size : rank;
  int result =
      MPI_Allreduce(MPI_IN_PLACE, &lowest, 1, MPI_INT, MPI_MIN, communicator);
  if (result != MPI_SUCCESS)
    return kiln_report_mpi_error(host, result);
  if (lowest == size)
    return KILN_OK;

  struct {
    int status;
    char message[MESSAGE_BYTES];
  } failure = {status, ""};
  snprintf(failure.message, sizeof failure.message, "rank %d: %s", rank,
           host->get_error());
  result = MPI_Bcast(&failure, sizeof failure, MPI_BYTE, lowest, communicator);
  if (result != MPI_SUCCESS)
    return kiln_report_mpi_error(host, result);
  return status == KILN_OK ? host->set_error(failure.status, failure.message)
                           : status;
}

static void tell_others(kiln_member *member) {
  kiln_links *links = &member->links;
  for (int peer = 0; peer < links->size; ++peer) {
    MPI_Request request;
    if (peer == links->rank ||
        !kiln_links_check(links, MPI_Isend(member->sink, 0, MPI_BYTE, peer,
                                           kiln_member_notice_tag(member),
                                           links->communicator, &request)))
      continue;
    kiln_links_check(links, MPI_Request_free(&request));
    ++links->sent[peer];
  }
}

/// A send cannot be withdrawn, so each rank takes in all that was sent to it.
static void drain(kiln_member *member) {
  kiln_links *links = &member->links;
  kiln_links_check(links,
                   MPI_Alltoall(links->sent, 1, MPI_INT64_T, member->expected,
                                1, MPI_INT64_T, links->communicator));
  for (int peer = 0; peer < links->size; ++peer)
    for (; links->error == MPI_SUCCESS &&
           links->received[peer] < member->expected[peer];
         ++links->received[peer])
      kiln_links_check(links, MPI_Recv(member->sink, KILN_MESSAGE_BYTES,
                                       MPI_BYTE, peer, MPI_ANY_TAG,
                                       links->communicator, MPI_STATUS_IGNORE));
}

int kiln_member_give_up(kiln_member *member, int status) {
  kiln_links *links = &member->links;
  kiln_piece *ring = &member->active;
  if (links->error == MPI_SUCCESS && !member->is_told)
    tell_others(member);
  for (kiln_piece *piece = ring->later; piece != ring; piece = piece->later)
    kiln_transfer_stop_receiving(&piece->transfer, links);
  if (links->error != MPI_SUCCESS)
    return status;
  drain(member);
  for (kiln_piece *piece = ring->later; piece != ring; piece = piece->later)
    kiln_transfer_end_sending(&piece->transfer, links);
  return kiln_share_failure(member->host, links->communicator,
                            member->is_told ? KILN_OK : status);
}
