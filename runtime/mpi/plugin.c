//===- plugin.c - What kiln train asks of MPI -----------------------------===//

#include "plugin.h"

#include "kiln/mpi.h"

static void join(int *rank, int *size) {
  // The runtime's other threads make no calls, so any level will do.
  int level = 0;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, rank);
  MPI_Comm_size(MPI_COMM_WORLD, size);
}

static void leave(void) {
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}

static void add_up(double *values, int count) {
  MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM,
                MPI_COMM_WORLD);
}

static void take_highest(int *values, int count) {
  MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
}

static void broadcast(void *data, int bytes, int from) {
  MPI_Bcast(data, bytes, MPI_BYTE, from, MPI_COMM_WORLD);
}

static int attach(kiln_instance *instance) {
  return kiln_mpi_attach(instance, MPI_COMM_WORLD);
}

// NOLINTNEXTLINE(misc-use-internal-linkage): kiln finds it by name.
KILN_API const kiln_mpi_plugin kiln_mpi_plugin_1 = {
    join, leave, add_up, take_highest, broadcast, attach};
