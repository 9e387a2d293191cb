//===- transfer.h - One all-reduce, a step at a time ----------------------===//
//
// A rank's number is written in a mixed radix, and in each round it deals with
// the ranks that differ from it in one digit. A long array is cut among them,
// each combines its part, and the parts come back by the same rounds in
// reverse. So a rank sends under twice the array, whatever the number of ranks.
// A short array goes whole, and saves the way back. Either way an element is
// combined in one order, and every rank ends with the same bits.
//
// MPI_Iallreduce promises no such thing, and cannot be withdrawn when a rank
// fails a check.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_RUNTIME_MPI_TRANSFER_H
#define KILN_RUNTIME_MPI_TRANSFER_H

#include "kiln/abi.h"

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

enum {
  /// The most elements in a transfer, and so the most bytes in a message.
  KILN_TRANSFER_ELEMENTS = 1 << 20,
  KILN_MESSAGE_BYTES = 8 * KILN_TRANSFER_ELEMENTS
};

/// A rank's connections to the others.
typedef struct kiln_links {
  MPI_Comm communicator;
  int rank, size;
  int round_count, radices[32], largest_radix;
  /// How many messages have gone to each rank, and been asked of each.
  int64_t *sent, *received;
  /// The first that MPI has returned, after which the links are useless.
  int error;
} kiln_links;

typedef struct kiln_transfer {
  kiln_abi_exchanged array;
  int tag;
  /// Steps that have been started, and that have ended.
  int started, ended;
  /// A receive and a send for each digit, and then room for what arrives.
  MPI_Request *requests;
  char *scratch;
} kiln_transfer;

/// Sets the rounds from `links->size`.
void kiln_links_plan(kiln_links *links);

/// Notes the result of a function of MPI, and returns whether all is well.
static inline bool kiln_links_check(kiln_links *links, int result) {
  if (links->error == MPI_SUCCESS)
    links->error = result;
  return links->error == MPI_SUCCESS;
}

size_t kiln_exchanged_bytes(const kiln_abi_exchanged *array);

/// The bytes of memory that a transfer of `array` works in.
size_t kiln_transfer_room(const kiln_links *links,
                          const kiln_abi_exchanged *array);

/// `room` is aligned as a double is. The transfer starts at the first advance.
void kiln_transfer_init(kiln_transfer *transfer, const kiln_links *links,
                        kiln_abi_exchanged array, int tag, char *room);

/// Goes as far as it can without waiting, and returns whether that is the end.
bool kiln_transfer_advance(kiln_transfer *transfer, kiln_links *links);

/// Giving up has two halves, between which the other ranks must take in what
/// was sent to them.
void kiln_transfer_stop_receiving(kiln_transfer *transfer, kiln_links *links);
void kiln_transfer_end_sending(kiln_transfer *transfer, kiln_links *links);

#endif // KILN_RUNTIME_MPI_TRANSFER_H
