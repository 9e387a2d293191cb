//===- plugin.h - What kiln train asks of MPI -----------------------------===//
//
// kiln links no MPI. For --distributed it opens a plugin, which is built for
// one MPI and has this table, in which no type is MPI's.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_RUNTIME_MPI_PLUGIN_H
#define KILN_RUNTIME_MPI_PLUGIN_H

#include "kiln/runtime.h"

/// The table's symbol, whose number changes if the table does.
#define KILN_MPI_PLUGIN_SYMBOL "kiln_mpi_plugin_1"

/// All work on MPI_COMM_WORLD, where an error ends the job.
typedef struct kiln_mpi_plugin {
  void (*join)(int *rank, int *size);
  /// Returns once every rank has called it.
  void (*leave)(void);
  void (*add_up)(double *values, int count);
  void (*take_highest)(int *values, int count);
  void (*broadcast)(void *data, int bytes, int from);
  int (*attach)(kiln_instance *instance);
} kiln_mpi_plugin;

#endif // KILN_RUNTIME_MPI_PLUGIN_H
