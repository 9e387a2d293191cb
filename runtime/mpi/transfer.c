//===- transfer.c - One all-reduce, a step at a time ----------------------===//

#include "transfer.h"

#include "kiln/runtime.h"

#include <math.h>
#include <string.h>

void kiln_links_plan(kiln_links *links) {
  // A larger radix has fewer rounds to wait for, but more messages.
  enum { IDEAL_RADIX = 8 };
  links->round_count = 0;
  links->largest_radix = 1;
  for (int rest = links->size; rest > 1;) {
    int radix = IDEAL_RADIX;
    while (radix > 1 && rest % radix != 0)
      --radix;
    if (radix == 1)
      for (radix = IDEAL_RADIX; rest % radix != 0;)
        ++radix;
    links->radices[links->round_count++] = radix;
    if (radix > links->largest_radix)
      links->largest_radix = radix;
    rest /= radix;
  }
}

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

static size_t get_width(const kiln_abi_exchanged *array) {
  return array->type == KILN_FLOAT32 ? 4 : 8;
}

size_t kiln_exchanged_bytes(const kiln_abi_exchanged *array) {
  return (size_t)array->count * get_width(array);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names.
/// Sums are in SUMMED, so that those of integers wrap. NaN wins a comparison.
#define KILN_DEFINE_COMBINE(NAME, TYPE, SUMMED, IS_NAN)                        \
  static void NAME(TYPE *restrict to, const TYPE *restrict from, size_t count, \
                   int64_t combiner) {                                         \
    if (combiner == KILN_ABI_MAX)                                              \
      for (size_t i = 0; i < count; ++i)                                       \
        to[i] = from[i] > to[i] || (IS_NAN) ? from[i] : to[i];                 \
    else if (combiner == KILN_ABI_MIN)                                         \
      for (size_t i = 0; i < count; ++i)                                       \
        to[i] = from[i] < to[i] || (IS_NAN) ? from[i] : to[i];                 \
    else                                                                       \
      for (size_t i = 0; i < count; ++i)                                       \
        to[i] = (TYPE)((SUMMED)to[i] + (SUMMED)from[i]);                       \
  }
// NOLINTEND(bugprone-macro-parentheses)
KILN_DEFINE_COMBINE(combine_floats, float, float, isnan(from[i]))
KILN_DEFINE_COMBINE(combine_doubles, double, double, isnan(from[i]))
KILN_DEFINE_COMBINE(combine_integers, int64_t, uint64_t, false)

static void combine(const kiln_abi_exchanged *array, void *to, const void *from,
                    size_t bytes) {
  size_t count = bytes / get_width(array);
  if (array->type == KILN_FLOAT32)
    combine_floats(to, from, count, array->combiner);
  else if (array->type == KILN_FLOAT64)
    combine_doubles(to, from, count, array->combiner);
  else
    combine_integers(to, from, count, array->combiner);
}

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

static bool goes_whole(const kiln_abi_exchanged *array) {
  enum { MOST_WHOLE_BYTES = 2048 };
  return array->combiner == KILN_ABI_SUM_OF_LOWER ||
         kiln_exchanged_bytes(array) <= MOST_WHOLE_BYTES;
}

typedef struct {
  char *data;
  size_t bytes;
} span;

typedef struct {
  enum { WHOLE, SCATTER, GATHER } kind;
  /// This rank has `digit`, and the one with the next digit is `stride` above.
  int radix, digit, stride;
  /// What the ranks of this step have in common.
  span shared;
} step;

static span get_part(const kiln_transfer *transfer, const step *now,
                     int digit) {
  if (now->kind == WHOLE)
    return now->shared;
  size_t width = get_width(&transfer->array), count = now->shared.bytes / width;
  size_t begin = count * digit / now->radix * width;
  size_t end = count * (digit + 1) / now->radix * width;
  return (span){now->shared.data + begin, end - begin};
}

static step get_step(const kiln_transfer *transfer, const kiln_links *links) {
  const kiln_abi_exchanged *array = &transfer->array;
  bool is_back = transfer->ended >= links->round_count;
  int last =
      is_back ? 2 * links->round_count - 1 - transfer->ended : transfer->ended;
  step now = {.kind = goes_whole(array) ? WHOLE
                      : is_back         ? GATHER
                                        : SCATTER,
              .radix = 1,
              .stride = 1,
              .shared = {array->data, kiln_exchanged_bytes(array)}};
  for (int round = 0; round <= last; ++round) {
    now.shared = get_part(transfer, &now, now.digit);
    now.stride *= now.radix;
    now.radix = links->radices[round];
    now.digit = links->rank / now.stride % now.radix;
  }
  return now;
}

static int get_peer(const kiln_links *links, const step *now, int digit) {
  return links->rank + (digit - now->digit) * now->stride;
}

/// Where the message from the rank with `digit` goes.
static span get_arrival(const kiln_transfer *transfer, const step *now,
                        int digit) {
  if (now->kind == GATHER)
    return get_part(transfer, now, digit);
  size_t bytes = get_part(transfer, now, now->digit).bytes;
  return (span){transfer->scratch + digit * bytes, bytes};
}

/// Where a sum of the lower ranks builds up.
static char *get_lower(const kiln_transfer *transfer, const kiln_links *links) {
  return transfer->scratch +
         links->largest_radix * kiln_exchanged_bytes(&transfer->array);
}

static void start_step(kiln_transfer *transfer, kiln_links *links,
                       const step *now) {
  // Each starts with its own neighbour, so that no rank gets all at once.
  for (int turn = 1; turn < now->radix; ++turn) {
    int digit = (now->digit + turn) % now->radix;
    int peer = get_peer(links, now, digit);
    span in = get_arrival(transfer, now, digit);
    span out =
        get_part(transfer, now, now->kind == GATHER ? now->digit : digit);
    MPI_Request *pair = transfer->requests + 2 * (ptrdiff_t)digit;
    kiln_links_check(links,
                     MPI_Irecv(in.data, (int)in.bytes, MPI_BYTE, peer,
                               transfer->tag, links->communicator, &pair[0]));
    kiln_links_check(links,
                     MPI_Isend(out.data, (int)out.bytes, MPI_BYTE, peer,
                               transfer->tag, links->communicator, &pair[1]));
    ++links->received[peer];
    ++links->sent[peer];
  }
}

static void end_step(kiln_transfer *transfer, const kiln_links *links,
                     const step *now) {
  if (now->kind == GATHER)
    return;
  const kiln_abi_exchanged *array = &transfer->array;
  span own = get_part(transfer, now, now->digit);
  // Several ranks combine a whole array, so they must all start from the first.
  int first = now->kind == WHOLE ? 0 : now->digit;
  if (now->kind == WHOLE) {
    memcpy(get_arrival(transfer, now, now->digit).data, own.data, own.bytes);
    memcpy(own.data, transfer->scratch, own.bytes);
  }
  for (int digit = 0; digit < now->radix; ++digit) {
    const char *arrived = get_arrival(transfer, now, digit).data;
    if (digit != first)
      combine(array, own.data, arrived, own.bytes);
    if (array->combiner == KILN_ABI_SUM_OF_LOWER && digit < now->digit)
      combine(array, get_lower(transfer, links), arrived, own.bytes);
  }
}

static size_t get_request_bytes(const kiln_links *links) {
  return 2 * (size_t)links->largest_radix * sizeof(MPI_Request);
}

size_t kiln_transfer_room(const kiln_links *links,
                          const kiln_abi_exchanged *array) {
  size_t bytes = kiln_exchanged_bytes(array), radix = links->largest_radix;
  return get_request_bytes(links) + (goes_whole(array)
                                         ? (radix + 1) * bytes
                                         : bytes + radix * get_width(array));
}

void kiln_transfer_init(kiln_transfer *transfer, const kiln_links *links,
                        kiln_abi_exchanged array, int tag, char *room) {
  *transfer = (kiln_transfer){.array = array,
                              .tag = tag,
                              .requests = (MPI_Request *)room,
                              .scratch = room + get_request_bytes(links)};
  for (int i = 0; i < 2 * links->largest_radix; ++i)
    transfer->requests[i] = MPI_REQUEST_NULL;
  if (array.combiner == KILN_ABI_SUM_OF_LOWER)
    memset(get_lower(transfer, links), 0, kiln_exchanged_bytes(&array));
}

bool kiln_transfer_advance(kiln_transfer *transfer, kiln_links *links) {
  const kiln_abi_exchanged *array = &transfer->array;
  int step_count = (goes_whole(array) ? 1 : 2) * links->round_count;
  for (; transfer->ended < step_count; ++transfer->ended) {
    step now = get_step(transfer, links);
    if (transfer->started == transfer->ended) {
      start_step(transfer, links, &now);
      ++transfer->started;
    }
    int is_done = 0;
    if (!kiln_links_check(links, MPI_Testall(2 * now.radix, transfer->requests,
                                             &is_done, MPI_STATUSES_IGNORE)) ||
        !is_done)
      return false;
    end_step(transfer, links, &now);
  }
  if (array->combiner == KILN_ABI_SUM_OF_LOWER)
    memcpy(array->data, get_lower(transfer, links),
           kiln_exchanged_bytes(array));
  return true;
}

void kiln_transfer_stop_receiving(kiln_transfer *transfer, kiln_links *links) {
  if (transfer->started == transfer->ended)
    return;
  step now = get_step(transfer, links);
  for (int digit = 0; digit < now.radix; ++digit) {
    MPI_Request *request = transfer->requests + 2 * (ptrdiff_t)digit;
    if (*request == MPI_REQUEST_NULL)
      continue;
    MPI_Status status;
    int is_cancelled = 0;
    kiln_links_check(links, MPI_Cancel(request));
    if (kiln_links_check(links, MPI_Wait(request, &status)))
      kiln_links_check(links, MPI_Test_cancelled(&status, &is_cancelled));
    links->received[get_peer(links, &now, digit)] -= is_cancelled != 0;
  }
}

void kiln_transfer_end_sending(kiln_transfer *transfer, kiln_links *links) {
  kiln_links_check(links, MPI_Waitall(2 * links->largest_radix,
                                      transfer->requests, MPI_STATUSES_IGNORE));
}
