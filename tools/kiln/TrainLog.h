//===- TrainLog.h - What kiln train writes for TensorBoard ----------------===//

#ifndef KILN_TOOLS_KILN_TRAINLOG_H
#define KILN_TOOLS_KILN_TRAINLOG_H

#include "CommandLine.h"
#include "kiln/Driver/ModelOptions.h"
#include "kiln/Driver/Trainer.h"
#include "kiln/Inspect/Events.h"
#include "kiln/Target/Target.h"

#include <chrono>

namespace kiln {

/// Gradients and accuracy come from a second compiled model, to which the
/// variables are copied now and then. So the code that trains is the same with
/// a log and without.
class TrainLog {
public:
  /// `trainer` is about to take the first step of this run, on `library`.
  static Expected<std::unique_ptr<TrainLog>>
  create(const CommandLine &line, const ModelOptions &options,
         const Target &target, Trainer &trainer, Library &library,
         int64_t lastStep);
  TrainLog(const TrainLog &) = delete;
  TrainLog &operator=(const TrainLog &) = delete;
  ~TrainLog() { flush(); }

  void beforeStep();
  void afterStep(float loss);
  void addValidation(const Score &score);

  /// A file that cannot be written is warned of once, and training goes on.
  void flush();

private:
  using Clock = std::chrono::steady_clock;

  TrainLog(Trainer &trainer, Library &library, int64_t lastStep)
      : trainer(trainer), library(library), lastStep(lastStep) {}

  Error compileProbes(StringRef model, const ModelOptions &options,
                      const Target &target, int threads);
  Error copyVariables();
  Error probe(StringRef entry, ArrayRef<Tensor> batch);
  Error runProbes(int64_t step, bool wantsAccuracy, bool wantsGradients);
  bool isHistogramDue(int64_t step) const;
  void addWeights();

  Trainer &trainer;
  Library &library;
  std::unique_ptr<Library> probes;
  /// Room for each variable of the probes, on its way there.
  NamedTensors copies;
  bool hasAccuracy = false;

  int64_t lastStep, lossEvery = 1, accuracyEvery = 1, histogramEvery = 1;
  /// The labels of this epoch that have been scored.
  int64_t scored = 0, correct = 0;

  inspect::Events events;
  std::string path;
  std::optional<llvm::raw_fd_ostream> file;
  Clock::time_point lastFlush;
};

} // namespace kiln

#endif // KILN_TOOLS_KILN_TRAINLOG_H
