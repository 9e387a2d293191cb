//===- Ranks.cpp - The processes that train together ----------------------===//

#include "kiln/Driver/Ranks.h"

#include "kiln/Driver/Library.h"
#include "kiln/Emit/Link.h"
#include "kiln/Support/Text.h"
#include "mpi/plugin.h"

#include <cstdlib>
#include <dlfcn.h>

using namespace kiln;

std::optional<Launch> Launch::find() {
  struct Names {
    const char *rank, *count;
  };
  // Open MPI's mpirun, MPICH's, Slurm's srun, Cray's, and any with PMIx.
  for (Names names : {Names{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                      {"PMI_RANK", "PMI_SIZE"},
                      {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
                      {"PALS_RANKID", nullptr},
                      {"PMIX_RANK", nullptr}}) {
    Launch launch;
    if (!StringRef(std::getenv(names.rank)).getAsInteger(10, launch.rank) &&
        (!names.count ||
         !StringRef(std::getenv(names.count)).getAsInteger(10, launch.count)))
      return launch;
  }
  return std::nullopt;
}

static Expected<const kiln_mpi_plugin *> openPlugin() {
  std::string path = StringRef(std::getenv("KILN_MPI_PLUGIN")).str();
  if (path.empty() &&
      llvm::errorToBool(findOwnLibrary("libkiln_mpi_plugin.so").moveInto(path)))
    return makeError(
        "--distributed: this kiln has no plugin for MPI; build one from its "
        "share/kiln/runtime, as distributed.md in the manual says, and name "
        "that in KILN_MPI_PLUGIN");
  // MPI's own plugins look for its symbols in the whole process.
  void *handle = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  const void *table = handle ? dlsym(handle, KILN_MPI_PLUGIN_SYMBOL) : nullptr;
  if (!table)
    return makeError("--distributed: cannot load the plugin for MPI: " +
                     escapeUnprintable(dlerror()));
  return static_cast<const kiln_mpi_plugin *>(table);
}

Expected<Ranks> Ranks::join() {
  Ranks ranks;
  std::optional<Launch> launch = Launch::find();
  if (!launch || launch->count == 1)
    return ranks;
  if (Error error = openPlugin().moveInto(ranks.plugin))
    return error;
  ranks.plugin->join(&ranks.rank, &ranks.count);
  if (ranks.count == 1 && launch->count > 1) {
    ranks.finish();
    return makeError("--distributed: " + Twine(launch->count) +
                     " processes were started, but MPI sees only this one; use "
                     "the mpirun of the MPI that kiln's plugin was built for, "
                     "or srun --mpi=pmix");
  }
  return ranks;
}

void Ranks::finish() const {
  if (plugin)
    std::atexit(plugin->leave);
}

Error Ranks::agree(Error own, int *highest) {
  if (!plugin || hasFailed)
    return own;
  int values[] = {own ? count - rank : 0, highest ? *highest : 0};
  plugin->take_highest(values, std::size(values));
  if (highest)
    *highest = values[1];
  if (values[0] == 0)
    return own;
  hasFailed = true;
  int lowest = count - values[0];
  std::string message = broadcast(llvm::toString(std::move(own)), lowest);
  return makeError(lowest == 0
                       ? message
                       : "rank " + std::to_string(lowest) + ": " + message);
}

void Ranks::addUp(MutableArrayRef<double> values) const {
  if (plugin)
    plugin->add_up(values.data(), static_cast<int>(values.size()));
}

std::string Ranks::broadcast(std::string text, int from) const {
  if (!plugin)
    return text;
  auto size = static_cast<int>(text.size());
  plugin->broadcast(&size, sizeof size, from);
  text.resize(size);
  plugin->broadcast(text.data(), size, from);
  return text;
}

Error Ranks::attach(Library &library) const {
  return plugin ? library.check(plugin->attach(library.getInstance()))
                : Error::success();
}
