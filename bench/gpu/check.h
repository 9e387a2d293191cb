//===- check.h - What the parts of gpu-check share ------------------------===//
//
// One program is linked twice: with objects for the CPU, to record what each
// case should give, and with objects for the GPU, to check and time them. Each
// case runs in a process of its own, so an error simply ends that process.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_BENCH_GPU_CHECK_H
#define KILN_BENCH_GPU_CHECK_H

#include "../../runtime/cuda/session.h"

#include <stdio.h>

enum { MAX_DIMS = 8, MAX_RANK = 8, MAX_TENSORS = 32 };

/// A line of cases.txt. case.py describes the fields.
typedef struct check_case {
  char name[64], entry[64], dims[256], peer[64], unit[16];
  double tolerance, variable_tolerance, work;
  int limit, seconds, on_device, breaks_check;
} check_case;

typedef enum verdict { FAILED, PASSED, SKIPPED } verdict;

/// What a case's process leaves for the table, in shared memory.
typedef struct outcome {
  verdict verdict;
  /// What it is doing, in case it never gets further.
  char stage[128];
  char notes[4096];
  /// The largest error, as a share of the tolerance.
  double worst;
  /// For one call, or 0.
  double seconds, peer_seconds;
} outcome;

extern outcome *current;

__attribute__((format(printf, 1, 2))) void set_stage(const char *format, ...);
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);

/// Notes the stage and `message`, and ends the process.
_Noreturn void give_up(const char *message);

/// Gives up with kiln's error unless `status` is KILN_OK.
void require(int status);

//===----------------------------------------------------------------------===//
// tensor.c
//===----------------------------------------------------------------------===//

typedef struct tensor {
  const char *name;
  kiln_type type;
  int rank;
  int64_t shape[MAX_RANK], count, bytes;
  void *data;
  /// The copy that a call is given, if it takes device pointers.
  kiln_cu_pointer on_device;
} tensor;

/// Allocates a tensor of set bits. A null `shape` means the constant one.
tensor make_tensor(const kiln_tensor_info *info, const int64_t *shape);

/// Sets floats to within `scale` of 0, and integers to below `limit`. The
/// values depend only on the arguments and the tensor's name.
void fill_tensor(tensor *target, uint64_t seed, double scale, int limit);

/// Writes a digest of `values`, in which every element counts.
void record_tensor(const tensor *values, FILE *file);

/// Reads the next digest. Returns the largest difference from that of `values`
/// as a share of `tolerance`, and notes it if it is above 1.
double compare_tensor(const tensor *values, FILE *file, double tolerance);

//===----------------------------------------------------------------------===//
// trial.c
//===----------------------------------------------------------------------===//

/// An instance of a case's model, and the tensors of its latest call.
typedef struct trial {
  const check_case *spec;
  const kiln_model *model;
  kiln_instance *instance;
  bool is_recording;
  FILE *expected;
  int entry, input_count, output_count;
  int64_t dims[MAX_DIMS];
  /// Inputs, then outputs.
  tensor tensors[MAX_TENSORS];
  void *pointers[MAX_TENSORS];
  /// Open only if calls take device pointers.
  kiln_session session;
  kiln_cu_stream stream;
} trial;

/// Calls the driver, or gives up.
#define CU(run, ...)                                                           \
  (KILN_CU(&(run)->session, __VA_ARGS__), require((run)->session.status))

/// Finds the model of a case, or returns null.
const kiln_model *find_model(const check_case *spec);

void run_case(const check_case *spec, bool is_recording, bool is_emulated);

/// The seeded first value of a variable that is one of the model's weights.
tensor make_weight(const trial *run, int variable);

/// Makes `run->tensors` those of call number `call`.
void prepare_call(trial *run, int call);

int call_model(trial *run);

//===----------------------------------------------------------------------===//
// timing.c
//===----------------------------------------------------------------------===//

double now(void);

/// Times a case that has passed, and its peer. Under the emulator it takes the
/// same steps briefly, and keeps no time.
void time_case(trial *run, bool is_emulated);

#endif // KILN_BENCH_GPU_CHECK_H
