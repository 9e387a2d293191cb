//===- Trainer.h - Running a training step over data ----------------------===//

#ifndef KILN_DRIVER_TRAINER_H
#define KILN_DRIVER_TRAINER_H

#include "kiln/Driver/Dataset.h"
#include "kiln/Driver/Library.h"
#include "kiln/Driver/Ranks.h"
#include "kiln/Training/Options.h"

#include <set>

namespace kiln {

/// All that must be the same in a run that resumes, each under a phrase that
/// follows "differs in".
using RunSettings = std::map<std::string, std::string>;

/// "--seed (then 0, now 1)" and so on, for what both have, or "". `tags` are
/// the words before the two values.
std::string describeDifferences(const RunSettings &first,
                                const RunSettings &second,
                                std::pair<StringRef, StringRef> tags);

/// Fails on every rank unless all have the same `settings`.
Error compareSettings(Ranks &ranks, const RunSettings &settings);

struct TrainingPlan {
  /// The two entries. The loss is on the first output of `run`.
  Signature run, step;
  LossKind loss = LossKind::CrossEntropy;
  int64_t batch = 1;
  /// Whether the model takes no other size, so that a short batch is left out.
  bool isBatchFixed = false;
  /// Whether `run` changes variables, as one that draws random numbers does.
  bool runHasEffects = false;
  /// Without one, the rows come in their own order.
  std::optional<uint64_t> shuffleSeed;
  RunSettings settings;
};

struct Score {
  double loss = 0;
  /// The fraction of labels that are the highest logit, for cross-entropy.
  std::optional<double> accuracy;
};

struct Tally;

/// How many of `labels` are the highest of their `logits`.
int64_t countCorrect(const Tensor &logits, const Tensor &labels);

/// Takes steps, and knows its position, which is just the number taken. Every
/// rank calls `start`, `step` and `evaluate`.
class Trainer {
public:
  /// The arguments must outlive it, and `data` must fill at least one batch.
  Trainer(Library &library, const Dataset &data, const TrainingPlan &plan,
          Ranks &ranks);

  int64_t getSteps() const { return steps; }
  int64_t getStepsPerEpoch() const;

  /// The mean loss of the rows so far in the epoch of the last step.
  double getEpochLoss() const;

  /// Gives every rank the position and the variables of the first.
  Error start();

  /// What the next step will take, on all ranks together.
  SmallVector<Tensor, 0> getNextBatch() { return data.gather(getNextRows()); }

  /// Trains on the next batch, and returns its loss.
  Expected<float> step();

  /// Scores `held` in inference mode, or just some of it if `isCancelled` says
  /// so.
  Expected<Score> evaluate(const Dataset &held,
                           function_ref<bool()> isCancelled);

  /// The weights that are variables. One that training has made infinite or NaN
  /// is an error, which the loss would show only a step later.
  Expected<NamedTensors> getWeights();

  Error save(StringRef path);
  Error resume(StringRef path);

private:
  ArrayRef<int64_t> getNextRows();
  Error prepare(const Signature &entry, ArrayRef<Tensor> batch);
  Error score(const Dataset &held, int64_t first, Tally &tally);

  Library &library;
  const Dataset &data;
  const TrainingPlan &plan;
  Ranks &ranks;
  std::set<std::string> finiteAtFirst;

  int64_t steps = 0;
  double epochLossSum = 0;
  /// The rows of the last step on all ranks.
  size_t lastBatch = 0;
  /// The rows of the current epoch, or none until a step needs them.
  std::vector<int64_t> order;
};

} // namespace kiln

#endif // KILN_DRIVER_TRAINER_H
