//===- TrainLoop.h - When kiln train steps, reports and saves -------------===//

#ifndef KILN_TOOLS_KILN_TRAINLOOP_H
#define KILN_TOOLS_KILN_TRAINLOOP_H

#include "kiln/Driver/Trainer.h"

namespace kiln {

class TrainLog;

/// An interval of 0 steps is one that was not asked for.
struct Schedule {
  int epochs = 1, logEvery = 0, checkpointEvery = 0;
  StringRef checkpoint;
  /// Null without `--logdir`.
  TrainLog *log = nullptr;
};

/// Trains to the end of the last epoch, and scores `held`, unless it is null,
/// after each. A signal to stop ends the process, once the checkpoint is saved.
/// Only the first rank's `schedule` has anything to print or write.
Error runEpochs(Trainer &trainer, Ranks &ranks, const Dataset *held,
                const Schedule &schedule);

} // namespace kiln

#endif // KILN_TOOLS_KILN_TRAINLOOP_H
