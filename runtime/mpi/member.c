//===- member.c - The exchanges of a call ---------------------------------===//
//
// A large tensor is sent from where it lies. Small ones are copied together,
// since a message costs more than their bytes do.
//
//===----------------------------------------------------------------------===//

#include "member.h"

#include "kiln/runtime.h"

#include <stdlib.h>
#include <string.h>

static bool is_small(const kiln_abi_exchanged *tensor) {
  enum { MOST_PACKED_BYTES = 16 << 10 };
  return kiln_exchanged_bytes(tensor) <= MOST_PACKED_BYTES;
}

static bool is_packed_in(const kiln_abi_exchanged *tensor,
                         const kiln_abi_exchanged *pack) {
  return tensor->count > 0 && is_small(tensor) && tensor->type == pack->type &&
         tensor->combiner == pack->combiner;
}

static void copy_pack(const kiln_exchange *exchange, const kiln_piece *piece,
                      bool is_inward) {
  char *next = piece->transfer.array.data;
  for (int64_t i = 0; i < exchange->tensor_count; ++i) {
    const kiln_abi_exchanged *tensor = &exchange->tensors[i];
    if (!is_packed_in(tensor, &piece->transfer.array))
      continue;
    size_t bytes = kiln_exchanged_bytes(tensor);
    memcpy(is_inward ? next : tensor->data, is_inward ? tensor->data : next,
           bytes);
    next += bytes;
  }
}

//===----------------------------------------------------------------------===//
// Cutting an exchange into pieces
//===----------------------------------------------------------------------===//

/// Lays out an exchange's memory. Without a `base` it only counts the bytes.
typedef struct {
  kiln_member *member;
  char *base;
  size_t used;
  kiln_piece **last;
} planner;

static void *take(planner *plan, size_t bytes) {
  enum { LINE = 64 };
  size_t offset = plan->used;
  plan->used += (bytes + LINE - 1) / LINE * LINE;
  return plan->base ? plan->base + offset : NULL;
}

static void add_piece(planner *plan, kiln_abi_exchanged array, bool is_packed) {
  kiln_member *member = plan->member;
  kiln_piece *piece = take(plan, sizeof *piece);
  if (is_packed)
    array.data = take(plan, kiln_exchanged_bytes(&array));
  char *room = take(plan, kiln_transfer_room(&member->links, &array));
  if (!piece)
    return;
  member->last_tag = member->last_tag < member->highest_tag
                         ? member->last_tag + 1
                         : KILN_NOTICE_TAGS;
  *piece = (kiln_piece){.is_packed = is_packed};
  kiln_transfer_init(&piece->transfer, &member->links, array, member->last_tag,
                     room);
  *plan->last = piece;
  plan->last = &piece->sibling;
}

static void add_pieces(planner *plan, const kiln_abi_exchanged *tensors,
                       int64_t count) {
  static const int64_t types[] = {KILN_INT64, KILN_FLOAT64, KILN_FLOAT32};
  for (size_t type = 0; type < sizeof types / sizeof *types; ++type) {
    for (int64_t kind = KILN_ABI_SUM; kind <= KILN_ABI_SUM_OF_LOWER; ++kind) {
      kiln_abi_exchanged pack = {NULL, 0, types[type], kind};
      for (int64_t i = 0; i < count; ++i)
        pack.count += is_packed_in(&tensors[i], &pack) ? tensors[i].count : 0;
      if (pack.count > 0)
        add_piece(plan, pack, true);
    }
  }
  for (int64_t i = 0; i < count; ++i) {
    kiln_abi_exchanged rest = tensors[i];
    while (!is_small(&tensors[i]) && rest.count > 0) {
      kiln_abi_exchanged part = rest;
      if (part.count > KILN_TRANSFER_ELEMENTS)
        part.count = KILN_TRANSFER_ELEMENTS;
      add_piece(plan, part, false);
      rest.data = (char *)rest.data + kiln_exchanged_bytes(&part);
      rest.count -= part.count;
    }
  }
}

/// Returns false if there is no memory.
static bool lay_out(kiln_member *member, kiln_exchange *exchange,
                    const kiln_abi_exchanged *tensors, int64_t count) {
  exchange->pieces = NULL;
  planner plan = {.member = member};
  take(&plan, count * sizeof *tensors);
  add_pieces(&plan, tensors, count);
  if (!exchange->memory || plan.used > exchange->capacity) {
    free(exchange->memory);
    exchange->memory = malloc(plan.used);
    exchange->capacity = plan.used;
    if (!exchange->memory)
      return false;
  }
  plan = (planner){member, exchange->memory, 0, &exchange->pieces};
  exchange->tensors =
      memcpy(exchange->memory, tensors, count * sizeof *tensors);
  exchange->tensor_count = count;
  take(&plan, count * sizeof *tensors);
  add_pieces(&plan, tensors, count);
  return true;
}

//===----------------------------------------------------------------------===//
// Moving pieces along
//===----------------------------------------------------------------------===//

/// Returns whether `piece` is still under way.
static bool advance(kiln_member *member, kiln_piece *piece) {
  if (piece->later && kiln_transfer_advance(&piece->transfer, &member->links)) {
    piece->earlier->later = piece->later;
    piece->later->earlier = piece->earlier;
    piece->earlier = piece->later = NULL;
  }
  return piece->later != NULL;
}

static int progress(kiln_group *group) {
  // Every rank has the pieces in one order, so the oldest always gets on.
  enum { MOST_AT_ONCE = 8 };
  kiln_member *member = (kiln_member *)group;
  if (member->links.error != MPI_SUCCESS)
    return 0;
  int unfinished = 0;
  for (kiln_piece *piece = member->active.later;
       piece != &member->active && unfinished < MOST_AT_ONCE;) {
    kiln_piece *next = piece->later;
    unfinished += advance(member, piece);
    piece = next;
  }
  return unfinished;
}

static int fail_allocation(const kiln_member *member) {
  return member->host->set_error(KILN_OUT_OF_MEMORY,
                                 "out of memory for an exchange between ranks");
}

static int begin(kiln_member *member, kiln_exchange *exchange,
                 const kiln_abi_exchanged *tensors, int64_t count) {
  if (member->links.error != MPI_SUCCESS)
    return kiln_member_status(member, KILN_OK);
  if (member->is_out_of_step)
    return member->host->set_error(
        KILN_DEVICE_ERROR, "an earlier step failed part of the way through on "
                           "this rank alone; call kiln_mpi_share");
  if (!lay_out(member, exchange, tensors, count))
    return fail_allocation(member);
  for (kiln_piece *piece = exchange->pieces; piece; piece = piece->sibling) {
    if (piece->is_packed)
      copy_pack(exchange, piece, true);
    piece->earlier = member->active.earlier;
    piece->later = &member->active;
    piece->earlier->later = member->active.earlier = piece;
  }
  progress(&member->group);
  return KILN_OK;
}

static bool is_told_of_failure(kiln_member *member) {
  int has_come = 0;
  kiln_links_check(&member->links,
                   MPI_Iprobe(MPI_ANY_SOURCE, kiln_member_notice_tag(member),
                              member->links.communicator, &has_come,
                              MPI_STATUS_IGNORE));
  member->is_told = has_come != 0;
  return member->is_told;
}

static int end(kiln_member *member, const kiln_exchange *exchange) {
  enum { TURNS_PER_PROBE = 16 };
  for (kiln_piece *piece = exchange->pieces; piece; piece = piece->sibling) {
    for (unsigned turn = 1; advance(member, piece); ++turn) {
      progress(&member->group);
      // The failure's own status is learnt when the call is given up.
      if (member->links.error != MPI_SUCCESS ||
          (!member->has_agreed && turn % TURNS_PER_PROBE == 0 &&
           is_told_of_failure(member)))
        return kiln_member_status(member, KILN_CHECK_FAILED);
    }
    if (piece->is_packed)
      copy_pack(exchange, piece, false);
  }
  return KILN_OK;
}

//===----------------------------------------------------------------------===//
// What the runtime calls
//===----------------------------------------------------------------------===//

static int start(kiln_group *group, int64_t channel,
                 const kiln_abi_exchanged *tensors, int64_t count) {
  kiln_member *member = (kiln_member *)group;
  if (channel >= member->channel_count) {
    kiln_exchange *more =
        realloc(member->channels, (channel + 1) * sizeof *more);
    if (!more)
      return fail_allocation(member);
    member->channels = more;
    while (member->channel_count <= channel)
      more[member->channel_count++] = (kiln_exchange){0};
  }
  return begin(member, &member->channels[channel], tensors, count);
}

static int await(kiln_group *group, int64_t channel) {
  kiln_member *member = (kiln_member *)group;
  return end(member, &member->channels[channel]);
}

/// A sum has a term from every rank, so it ends only once all have begun it.
static int agree(kiln_group *group) {
  kiln_member *member = (kiln_member *)group;
  int64_t term = 0;
  kiln_abi_exchanged tensor = {&term, 1, KILN_INT64, KILN_ABI_SUM};
  int status = begin(member, &member->agreement, &tensor, 1);
  if (status == KILN_OK)
    status = end(member, &member->agreement);
  member->has_agreed = status == KILN_OK;
  return status;
}

static int finish(kiln_group *group, int status) {
  kiln_member *member = (kiln_member *)group;
  if (status != KILN_OK && member->has_agreed) {
    // The others have gone on to change their variables, and need this rank's
    // gradients for that.
    while (progress(group)) {
    }
    member->is_out_of_step = true;
  } else if (status != KILN_OK) {
    status = kiln_member_give_up(member, status);
  }
  member->active.earlier = member->active.later = &member->active;
  member->has_agreed = member->is_told = false;
  member->last_tag = KILN_NOTICE_TAGS;
  ++member->calls;
  return kiln_member_status(member, status);
}

static void free_member(kiln_member *member) {
  for (int64_t i = 0; i < member->channel_count; ++i)
    free(member->channels[i].memory);
  free(member->channels);
  free(member->agreement.memory);
  free(member->links.sent);
  free(member->links.received);
  free(member->expected);
  free(member->sink);
  free(member);
}

static void release(kiln_group *group) {
  kiln_member *member = (kiln_member *)group;
  int is_finalized = 0;
  if (MPI_Finalized(&is_finalized) == MPI_SUCCESS && !is_finalized)
    MPI_Comm_free(&member->links.communicator);
  free_member(member);
}

kiln_member *kiln_member_create(const kiln_group_host *host,
                                MPI_Comm communicator) {
  kiln_member *member = calloc(1, sizeof *member);
  if (!member)
    return NULL;
  member->group = (kiln_group){start, await, agree, progress, finish, release};
  member->host = host;
  member->active.earlier = member->active.later = &member->active;
  member->last_tag = KILN_NOTICE_TAGS;

  enum { LEAST_HIGHEST_TAG = 32767 };
  int *highest = NULL, is_known = 0;
  MPI_Comm_get_attr(communicator, MPI_TAG_UB, (void *)&highest, &is_known);
  member->highest_tag = is_known ? *highest : LEAST_HIGHEST_TAG;

  kiln_links *links = &member->links;
  *links = (kiln_links){
      .communicator = communicator, .size = 1, .error = MPI_SUCCESS};
  kiln_links_check(links, MPI_Comm_rank(communicator, &links->rank));
  kiln_links_check(links, MPI_Comm_size(communicator, &links->size));
  kiln_links_plan(links);
  links->sent = calloc(links->size, sizeof(int64_t));
  links->received = calloc(links->size, sizeof(int64_t));
  member->expected = calloc(links->size, sizeof(int64_t));
  member->sink = malloc(KILN_MESSAGE_BYTES);
  if (links->sent && links->received && member->expected && member->sink)
    return member;
  free_member(member);
  return NULL;
}
