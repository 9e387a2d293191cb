//===- Ranks.h - The processes that train together ------------------------===//
//
// Every rank must call the same functions here in the same order. `agree` is
// the exception that lets a rank fail by itself: it may stand for any later
// `agree` of the others. So one must come directly before any other function.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_DRIVER_RANKS_H
#define KILN_DRIVER_RANKS_H

#include "kiln/Support/LLVM.h"

#include <optional>
#include <string>

// NOLINTNEXTLINE(readability-identifier-naming): the runtime defines it.
struct kiln_mpi_plugin;

namespace kiln {

class Library;

/// What mpirun or srun has told this process.
struct Launch {
  /// Nothing, if no launcher started it.
  static std::optional<Launch> find();

  /// Each is 0 if the launcher does not say.
  int rank = 0, count = 0;
};

class Ranks {
public:
  /// This process alone.
  Ranks() = default;

  /// Those that a launcher started with this one, if any did.
  static Expected<Ranks> join();

  /// Makes the process wait for the others when it exits, since a launcher
  /// kills the rest when one does. All must be about to: an earlier exit is
  /// meant to end the job.
  void finish() const;

  int getCount() const { return count; }
  /// The first rank reports, and reads and writes checkpoints.
  bool isFirst() const { return rank == 0; }
  bool isLaunched() const { return plugin; }

  /// This rank's part of `items`. The parts are in the order of the ranks.
  template <typename T>
  ArrayRef<T> getShard(ArrayRef<T> items) const {
    size_t begin = items.size() * rank / count;
    return items.slice(begin, items.size() * (rank + 1) / count - begin);
  }
  /// Whether the work with this `number` is this rank's, if they take turns.
  bool hasTurn(int64_t number) const { return number % count == rank; }

  /// Fails on every rank, with the error of the lowest, if any has one. After
  /// that it only hands `own` back. `highest` becomes the highest of all.
  Error agree(Error own = Error::success(), int *highest = nullptr);

  void addUp(MutableArrayRef<double> values) const;
  /// The `text` of rank `from`.
  std::string broadcast(std::string text, int from = 0) const;

  /// Makes the training step of `library` exchange with the others, and gives
  /// it the variables of the first.
  Error attach(Library &library) const;

private:
  const kiln_mpi_plugin *plugin = nullptr;
  int rank = 0, count = 1;
  bool hasFailed = false;
};

} // namespace kiln

#endif // KILN_DRIVER_RANKS_H
