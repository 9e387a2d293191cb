//===- Progress.h - Telling how training goes -----------------------------===//

#ifndef KILN_TOOLS_KILN_PROGRESS_H
#define KILN_TOOLS_KILN_PROGRESS_H

#include "kiln/Support/LLVM.h"

#include <chrono>

namespace kiln {

/// Writes a bar that is redrawn, or else a plain line now and then.
class Progress {
public:
  /// The run goes from `firstStep` to the end of the last epoch. The bar needs
  /// `mayRedraw`, and a terminal.
  Progress(raw_ostream &out, bool mayRedraw, int64_t firstStep,
           int64_t stepsPerEpoch, int64_t epochs);
  Progress(const Progress &) = delete;
  Progress &operator=(const Progress &) = delete;
  ~Progress() { erase(); }

  /// Follows each step. `loss` is the mean so far in the epoch.
  void update(int64_t steps, double loss);

  /// Prints a line that stays.
  void print(const Twine &line);

  /// Prints the line for the epoch that `steps` ends, with `more` after it.
  void finishEpoch(int64_t steps, double loss, StringRef more);

private:
  using Clock = std::chrono::steady_clock;

  std::string describeEpoch(int64_t steps) const;
  std::string describePace(int64_t steps) const;
  void erase();

  raw_ostream &out;
  int64_t firstStep, stepsPerEpoch, epochs;
  Clock::time_point start = Clock::now(), lastShown = start;
  bool isTerminal, isBarShown = false;
};

} // namespace kiln

#endif // KILN_TOOLS_KILN_PROGRESS_H
