//===- member.h - An instance's place in a communicator -------------------===//

#ifndef KILN_RUNTIME_MPI_MEMBER_H
#define KILN_RUNTIME_MPI_MEMBER_H

#include "../core/group_abi.h"
#include "transfer.h"

/// A transfer, as a part of an exchange.
typedef struct kiln_piece {
  kiln_transfer transfer;
  /// Whether it holds copies of the small tensors of its type and combiner.
  bool is_packed;
  /// The next of the same exchange.
  struct kiln_piece *sibling;
  /// Its neighbours in the ring of those under way, or null.
  struct kiln_piece *earlier, *later;
} kiln_piece;

/// What a channel keeps. The tensors and pieces are in `memory`.
typedef struct kiln_exchange {
  char *memory;
  size_t capacity;
  const kiln_abi_exchanged *tensors;
  int64_t tensor_count;
  kiln_piece *pieces;
} kiln_exchange;

typedef struct kiln_member {
  kiln_group group; ///< First, since the runtime hands it back.
  const kiln_group_host *host;
  kiln_links links;
  kiln_exchange *channels, agreement;
  int64_t channel_count;
  /// Heads the ring of pieces under way, which are in the order of their start.
  kiln_piece active;
  int last_tag, highest_tag;
  /// Counts the calls, which every rank makes alike.
  int64_t calls;
  /// In this call: whether the ranks have agreed, or one has said it failed.
  bool has_agreed, is_told;
  /// Whether a call failed here alone, after the ranks had agreed.
  bool is_out_of_step;
  /// For giving up, which must not need memory: a count for each rank, and room
  /// for any message.
  int64_t *expected;
  char *sink;
} kiln_member;

/// A rank that fails sends the others an empty message. Its tag tells two calls
/// apart, since a rank may fail one while another is still ending the last.
enum { KILN_NOTICE_TAGS = 2 };
static inline int kiln_member_notice_tag(const kiln_member *member) {
  return (int)(member->calls % KILN_NOTICE_TAGS);
}

/// Takes over `communicator`, unless there is no memory and it returns null.
kiln_member *kiln_member_create(const kiln_group_host *host,
                                MPI_Comm communicator);

/// `status`, unless MPI has returned an error.
int kiln_member_status(const kiln_member *member, int status);

/// Ends a call that has failed, here or elsewhere, before the ranks agreed.
/// Afterwards no message is under way. Returns the call's status.
int kiln_member_give_up(kiln_member *member, int status);

/// All ranks call this. If any has failed, the others take on the status and
/// error of the lowest.
int kiln_share_failure(const kiln_group_host *host, MPI_Comm communicator,
                       int status);

/// Sets the error for what a function of MPI returned, and gives its status.
int kiln_report_mpi_error(const kiln_group_host *host, int result);

#endif // KILN_RUNTIME_MPI_MEMBER_H
