//===- timing.c - Timing a case beside its peer ---------------------------===//

#define _GNU_SOURCE

#include "check.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/// kiln and its peer take turns, so that both meet the same clocks and heat.
enum { ROUND_COUNT = 9 };
static const double block_seconds = 0.05;

double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/// Either a process of peer.py, or a copy within the GPU, or nothing.
typedef struct peer {
  FILE *requests, *replies;
  kiln_cu_pointer source, target;
} peer;

//===----------------------------------------------------------------------===//
// PyTorch
//===----------------------------------------------------------------------===//

static void start_python(peer *other, const char *name) {
  int requests[2], replies[2];
  if (pipe(requests) != 0 || pipe(replies) != 0)
    give_up("cannot make a pipe");
  signal(SIGPIPE, SIG_IGN);
  if (fork() == 0) {
    dup2(requests[0], STDIN_FILENO);
    dup2(replies[1], STDOUT_FILENO);
    close(requests[1]);
    close(replies[0]);
    execlp("python3", "python3", "-B", "peer.py", name, (char *)NULL);
    _exit(1);
  }
  close(requests[0]);
  close(replies[1]);
  other->requests = fdopen(requests[1], "w");
  other->replies = fdopen(replies[0], "r");
}

static void send_tensor(const peer *other, const tensor *values) {
  fprintf(other->requests, "tensor %s %s", values->name,
          kiln_type_name(values->type));
  for (int axis = 0; axis < values->rank; ++axis)
    fprintf(other->requests, " %" PRId64, values->shape[axis]);
  fputc('\n', other->requests);
  fwrite(values->data, 1, values->bytes, other->requests);
}

/// Has the peer make the first call, and compares its result with the first
/// that was recorded: an output if there is one, or else the first variable.
static bool check_python(trial *run, const peer *other) {
  for (int i = 0; i < kiln_variable_count(run->model); ++i) {
    if (!kiln_variable_is_weight(run->model, i))
      continue;
    tensor weight = make_weight(run, i);
    send_tensor(other, &weight);
    free(weight.data);
  }
  for (int i = 0; i < run->input_count; ++i)
    send_tensor(other, &run->tensors[i]);
  fputs("check\n", other->requests);
  fflush(other->requests);

  tensor result =
      run->output_count ? run->tensors[run->input_count] : make_weight(run, 0);
  if (fread(result.data, 1, result.bytes, other->replies) !=
      (size_t)result.bytes) {
    note("no peer: it needs python3 with PyTorch for CUDA");
    return false;
  }
  // A peer may round more often than kiln does.
  return fseek(run->expected, 0, SEEK_SET) == 0 &&
         compare_tensor(&result, run->expected, 4 * run->spec->tolerance) <= 1;
}

//===----------------------------------------------------------------------===//
// Taking turns
//===----------------------------------------------------------------------===//

static peer start_peer(trial *run) {
  peer other = {0};
  const char *name = run->spec->peer;
  set_stage("the peer's result");
  if (strcmp(name, "copy") == 0) {
    size_t bytes = (size_t)run->spec->work / 2;
    CU(run, allocate, &other.source, bytes);
    CU(run, allocate, &other.target, bytes);
    CU(run, fill, other.source, 0x5a, bytes, run->stream);
  } else if (strcmp(name, "none") != 0) {
    start_python(&other, run->spec->name);
    if (!check_python(run, &other)) {
      fclose(other.requests);
      other.requests = NULL;
    }
  }
  return other;
}

/// The seconds that each of `count` calls takes, or 0 if there is no such peer.
/// A null `other` means kiln.
static double time_block(trial *run, const peer *other, int count) {
  if (other && !other->source) {
    char reply[64];
    if (!other->requests)
      return 0;
    fprintf(other->requests, "time %d\n", count);
    fflush(other->requests);
    return fgets(reply, sizeof reply, other->replies) ? strtod(reply, NULL) : 0;
  }
  CU(run, synchronize_stream, run->stream);
  double start = now();
  for (int i = 0; i < count; ++i) {
    if (other)
      CU(run, copy, other->target, other->source, (size_t)run->spec->work / 2,
         run->stream);
    else
      require(call_model(run));
  }
  CU(run, synchronize_stream, run->stream);
  return (now() - start) / count;
}

static int order_times(const void *a, const void *b) {
  double left = *(const double *)a, right = *(const double *)b;
  return (left > right) - (left < right);
}

void time_case(trial *run, bool is_emulated) {
  prepare_call(run, 0);
  peer other = start_peer(run);
  set_stage("timing");
  const peer *sides[] = {NULL, &other};
  double times[2][ROUND_COUNT];
  int counts[2];
  for (int side = 0; side < 2; ++side) {
    double once = time_block(run, sides[side], is_emulated ? 1 : 5);
    counts[side] = once > 0 ? 1 + (int)(block_seconds / once) : 1;
  }
  if (!is_emulated) {
    for (int round = 0; round < ROUND_COUNT; ++round)
      for (int side = 0; side < 2; ++side)
        times[side][round] = time_block(run, sides[side], counts[side]);
    for (int side = 0; side < 2; ++side)
      qsort(times[side], ROUND_COUNT, sizeof(double), order_times);
    current->seconds = times[0][ROUND_COUNT / 2];
    current->peer_seconds = times[1][0] > 0 ? times[1][ROUND_COUNT / 2] : 0;
  }
  if (other.requests)
    fclose(other.requests);
}
