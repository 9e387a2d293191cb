//===- ranks.c - Instances that train together, beside one alone ----------===//
//
// Rank 0 of the world sits out, so the communicator is the program's own.
//
//===----------------------------------------------------------------------===//

#include "learner.h"
#include "team.h"
#include "wrap.h"

#include <errno.h>
#include <kiln/mpi.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 13, WIDTH = 32, CLASSES = 4, WEIGHTS = WIDTH * 600, STEPS = 20 };

static float rows[ROWS][WIDTH];
static int64_t labels[ROWS];
static MPI_Comm team;
static int rank, size;

#define EXPECT(condition)                                                      \
  do {                                                                         \
    if (!(condition)) {                                                        \
      fprintf(stderr, "rank %d, line %d: %s\n", rank, __LINE__, kiln_error()); \
      MPI_Abort(MPI_COMM_WORLD, 1);                                            \
    }                                                                          \
  } while (0)

/// The linker's --wrap sends allocations here. One fails when this reaches 0.
static _Thread_local int allocations_left;

static int must_fail(void) {
  if (allocations_left == 0)
    return 0;
  return --allocations_left == 0;
}

// NOLINTBEGIN(readability-identifier-naming): the names are the linker's.
WRAP(void *, malloc, size_t bytes) {
  return must_fail() ? NULL : __real_malloc(bytes);
}

WRAP(void *, calloc, size_t count, size_t bytes) {
  return must_fail() ? NULL : __real_calloc(count, bytes);
}

WRAP(void *, realloc, void *block, size_t bytes) {
  return must_fail() ? NULL : __real_realloc(block, bytes);
}

WRAP(int, posix_memalign, void **block, size_t alignment, size_t bytes) {
  return must_fail() ? ENOMEM : __real_posix_memalign(block, alignment, bytes);
}
// NOLINTEND(readability-identifier-naming)

static kiln_instance *create(const kiln_model *model) {
  kiln_instance *instance = NULL;
  EXPECT(kiln_create(model, NULL, &instance) == KILN_OK);
  return instance;
}

static int is_same_everywhere(const float *values, int count) {
  static float first[WEIGHTS];
  size_t bytes = count * sizeof *values;
  memcpy(first, values, bytes);
  MPI_Bcast(first, count, MPI_FLOAT, 0, team);
  return memcmp((void *)first, (const void *)values, bytes) == 0;
}

static void expect_alike(kiln_instance *member, kiln_instance *alone) {
  static float own[WEIGHTS], wanted[WEIGHTS];
  EXPECT(!kiln_read_variable(member, "w1", KILN_FLOAT32, own, WEIGHTS));
  EXPECT(!kiln_read_variable(alone, "w1", KILN_FLOAT32, wanted, WEIGHTS));
  EXPECT(is_same_everywhere(own, WEIGHTS));
  for (int i = 0; i < WEIGHTS; ++i)
    EXPECT(fabsf(own[i] - wanted[i]) < 1e-5F);
}

/// Takes a step on the first `count` rows, in shards that grow with the rank.
static void step(kiln_instance *member, kiln_instance *alone, int count) {
  int begin = count * rank * rank / (size * size);
  int end = count * (rank + 1) * (rank + 1) / (size * size);
  float loss = 0, wanted = 0;
  EXPECT(!team_train_step(member, end - begin, end > begin ? rows[begin] : NULL,
                          labels + begin, &loss));
  EXPECT(!team_train_step(alone, count, rows[0], labels, &wanted));
  EXPECT(is_same_everywhere(&loss, 1) && fabsf(loss - wanted) < 1e-5F);
}

static void fail_in_each_way(kiln_instance *member, int way) {
  int is_last = rank == size - 1;
  int64_t label = way == 0 && is_last ? CLASSES : 0;
  float row[WIDTH] = {way == 1 && is_last ? NAN : 1}, loss = 0;
  int status = team_train_step(member, 1, way == 2 && is_last ? NULL : row,
                               &label, &loss);
  static const char *const reasons[] = {"label 4", "not finite", "is NULL"};
  EXPECT(status == (way == 2 ? KILN_INVALID_ARGUMENT : KILN_CHECK_FAILED));
  EXPECT(strstr(kiln_error(), reasons[way]));
  EXPECT(way == 1 || is_last || strncmp(kiln_error(), "rank ", 5) == 0);
}

static void train(void) {
  kiln_instance *member = create(&team_model), *alone = create(&team_model);
  kiln_instance *other = create(&learner_model);
  EXPECT(kiln_mpi_share(member) == KILN_INVALID_ARGUMENT);
  EXPECT(kiln_mpi_attach(rank == 1 ? other : member, team) != KILN_OK);
  EXPECT(strstr(kiln_error(), "--distributed"));

  // Only the first rank's variables count.
  EXPECT(!kiln_set_learning_rate(member, rank == 0 ? 0.05F : 9));
  EXPECT(!kiln_set_learning_rate(alone, 0.05F));
  EXPECT(kiln_mpi_attach(member, team) == KILN_OK);
  EXPECT(kiln_thread_count(member) == 1 ||
         kiln_thread_count(member) * size <= kiln_thread_count(alone));
  for (int i = 0; i < STEPS; ++i) {
    step(member, alone, i % 4 == 3 ? 1 : ROWS - i % 4);
    if (i < 6)
      fail_in_each_way(member, i % 3);
  }
  expect_alike(member, alone);

  // Other entries are local, and so are their failures.
  float logits[CLASSES];
  if (rank == 1)
    EXPECT(!team_run(member, 1, rows[0], logits) &&
           team_run(member, 1, NULL, logits));
  EXPECT(!kiln_set_learning_rate(member, rank == 0 ? 0.01F : 9));
  EXPECT(!kiln_set_learning_rate(alone, 0.01F));
  EXPECT(kiln_mpi_share(member) == KILN_OK);
  step(member, alone, ROWS);
  expect_alike(member, alone);

  float loss = 0;
  EXPECT(kiln_mpi_detach(member) == KILN_OK);
  if (rank == 1)
    EXPECT(!team_train_step(member, ROWS, rows[0], labels, &loss));
  kiln_destroy(member);
  kiln_destroy(alone);
  kiln_destroy(other);
}

/// Whether a call ran out of memory, which all ranks must have learnt.
static int ran_out(int status) {
  float code = (float)status;
  EXPECT(is_same_everywhere(&code, 1));
  EXPECT(status == KILN_OK || status == KILN_OUT_OF_MEMORY);
  return status != KILN_OK;
}

/// Fails each allocation of the last rank's in turn, as it joins and steps.
static void starve(void) {
  int failures = 0;
  for (int chosen = 1, unreached = 0; !unreached; ++chosen) {
    kiln_instance *member = create(&team_model), *alone = create(&team_model);
    float loss = 0;
    allocations_left = rank == size - 1 ? chosen : 0;
    while (ran_out(kiln_mpi_attach(member, team)))
      EXPECT(++failures <= chosen);
    while (
        ran_out(team_train_step(member, 1, rows[rank], labels + rank, &loss)))
      EXPECT(++failures <= chosen);
    unreached = allocations_left;
    allocations_left = 0;
    MPI_Bcast(&unreached, 1, MPI_INT, size - 1, team);
    EXPECT(!team_train_step(alone, size, rows[0], labels, &loss));
    expect_alike(member, alone);
    kiln_destroy(member);
    kiln_destroy(alone);
  }
  EXPECT(failures >= 10);
}

int main(void) {
  int level = 0;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_SINGLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_split(MPI_COMM_WORLD, rank == 0 ? MPI_UNDEFINED : 0, -rank, &team);
  for (int i = 0; i < ROWS; ++i) {
    for (int j = 0; j < WIDTH; ++j)
      rows[i][j] = sinf((float)(i * i * WIDTH + j * (i + 1)));
    labels[i] = i % CLASSES;
  }
  if (team != MPI_COMM_NULL) {
    MPI_Comm_rank(team, &rank);
    MPI_Comm_size(team, &size);
    train();
    starve();
    if (rank == 0)
      printf("%d ranks agree\n", size);
  }
  MPI_Finalize();
  return 0;
}
