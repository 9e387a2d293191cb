//===- mpi.h - Training one model on several MPI ranks --------------------===//
//
// These functions are in libkiln_mpi, for a model that was compiled with --loss
// and --distributed. They return a status and set kiln_error, as those of
// runtime.h do. Every rank of the communicator must call them, and they fail on
// all or none, unless an instance is NULL or busy.
//
// kiln calls MPI only from within these functions, kiln_destroy and the
// training step, on the caller's thread. Valid C99 and C++.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_MPI_H
#define KILN_MPI_H

#include <kiln/runtime.h>

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Makes `instance` one rank of `communicator`, and gives it the variables of
/// rank 0. Fails unless all ranks have the same compiled model.
///
/// From then on the ranks call the training step together, each with its own
/// rows of the batch, which may be none. All get the loss of the whole batch
/// and the same new variables, or all fail and none changes. Other entries stay
/// local.
///
/// kiln works on a duplicate of `communicator`, with its error handler. Unless
/// the number of threads was chosen, ranks that share CPUs divide them.
KILN_API int kiln_mpi_attach(kiln_instance *instance, MPI_Comm communicator);

/// Gives every rank the variables of rank 0 again, as after a kiln_load there.
KILN_API int kiln_mpi_share(kiln_instance *instance);

/// Makes `instance` train alone again. kiln_destroy does this too.
KILN_API int kiln_mpi_detach(kiln_instance *instance);

#ifdef __cplusplus
}
#endif

#endif // KILN_MPI_H
