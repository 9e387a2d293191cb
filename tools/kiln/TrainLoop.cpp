//===- TrainLoop.cpp - When kiln train steps, reports and saves -----------===//

#include "TrainLoop.h"

#include "Progress.h"
#include "TrainLog.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/raw_ostream.h"

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>

using namespace kiln;
using Clock = std::chrono::steady_clock;

/// The signal that has asked training to stop, or 0.
static std::atomic<int> stopSignal;

/// Makes signals to stop set `stopSignal` while the result lives. One that the
/// process ignores, as under nohup, stays ignored.
static auto deferStopSignals() {
  struct sigaction note = {};
  note.sa_handler = [](int number) { stopSignal = number; };
  note.sa_flags = SA_RESTART;
  std::map<int, struct sigaction> before;
  for (int number : {SIGHUP, SIGINT, SIGTERM})
    if (sigaction(number, nullptr, &before[number]) == 0 &&
        before[number].sa_handler != SIG_IGN)
      sigaction(number, &note, nullptr);
  return llvm::scope_exit([before] {
    for (const auto &[number, action] : before)
      sigaction(number, &action, nullptr);
  });
}

namespace {
class Loop {
public:
  Loop(Trainer &trainer, Ranks &ranks, const Dataset *held,
       const Schedule &schedule)
      : trainer(trainer), ranks(ranks), held(held), schedule(schedule),
        perEpoch(trainer.getStepsPerEpoch()),
        // mpirun gives a rank a terminal, wherever its own output goes.
        progress(ranks.isFirst() ? llvm::outs() : llvm::nulls(),
                 !ranks.isLaunched(), trainer.getSteps(), perEpoch,
                 schedule.epochs) {}

  /// Returns the signal that has stopped it, or 0.
  Expected<int> run();

private:
  bool isDue(int64_t interval) const {
    return interval && trainer.getSteps() % interval == 0;
  }
  /// Shares an error, or a signal to stop, with the other ranks.
  Error agree(Error error) {
    signal = stopSignal;
    return ranks.agree(std::move(error), &signal);
  }
  Error save();
  Error takeStep();
  Error finishEpoch();

  Trainer &trainer;
  Ranks &ranks;
  const Dataset *held;
  const Schedule &schedule;
  int64_t perEpoch;
  Progress progress;
  Clock::time_point lastSaved = Clock::now();
  int signal = 0;
};
} // namespace

Error Loop::save() {
  // A run that resumes from here must find no gap in its curves.
  if (schedule.log)
    schedule.log->flush();
  if (schedule.checkpoint.empty())
    return Error::success();
  Error error = trainer.save(schedule.checkpoint);
  lastSaved = Clock::now();
  return error;
}

Error Loop::takeStep() {
  constexpr std::chrono::minutes kLongestUnsaved(5);
  if (schedule.log)
    schedule.log->beforeStep();
  Expected<float> loss = trainer.step();
  if (!loss)
    return loss.takeError();
  if (schedule.log)
    schedule.log->afterStep(*loss);
  if (isDue(schedule.logEvery)) {
    std::string text;
    llvm::raw_string_ostream(text)
        << "step " << trainer.getSteps() << llvm::format(": loss %.9g", *loss);
    progress.print(text);
  }
  if (!schedule.checkpoint.empty() &&
      (isDue(perEpoch) || isDue(schedule.checkpointEvery) ||
       Clock::now() - lastSaved > kLongestUnsaved))
    return save();
  return Error::success();
}

Error Loop::finishEpoch() {
  std::string text;
  if (held) {
    Expected<Score> score =
        trainer.evaluate(*held, [&] { return signal != 0 || stopSignal != 0; });
    if (Error error = agree(score.takeError()))
      return error;
    if (!signal) {
      if (schedule.log)
        schedule.log->addValidation(*score);
      llvm::raw_string_ostream os(text);
      os << llvm::format(", val loss %.6g", score->loss);
      if (std::optional<double> accuracy = score->accuracy)
        os << llvm::format(", val accuracy %.2f%%", 100 * *accuracy);
    }
  }
  progress.finishEpoch(trainer.getSteps(), trainer.getEpochLoss(), text);
  return Error::success();
}

Expected<int> Loop::run() {
  while (trainer.getSteps() < schedule.epochs * perEpoch && !signal) {
    if (Error error = agree(takeStep()))
      return error;
    if (!isDue(perEpoch))
      progress.update(trainer.getSteps(), trainer.getEpochLoss());
    else if (Error error = finishEpoch())
      return error;
  }
  if (schedule.log)
    schedule.log->flush();
  if (signal)
    if (Error error = ranks.agree(save()))
      return error;
  return signal;
}

Error kiln::runEpochs(Trainer &trainer, Ranks &ranks, const Dataset *held,
                      const Schedule &schedule) {
  auto restore = deferStopSignals();
  Expected<int> signal = Loop(trainer, ranks, held, schedule).run();
  if (!signal || *signal == 0)
    return signal.takeError();
  if (ranks.isFirst())
    llvm::errs() << "kiln: stopped after step " << trainer.getSteps()
                 << (schedule.checkpoint.empty()
                         ? "; nothing is saved without --checkpoint"
                         : "; --resume goes on from " +
                               quote(schedule.checkpoint))
                 << '\n';
  // Once one rank has ended, the launcher kills the rest.
  if (Error error = ranks.agree())
    return error;
  // The process ends by the signal that came, so that a shell sees why.
  std::signal(*signal, SIG_DFL);
  std::raise(*signal);
  std::_Exit(EXIT_FAILURE);
}
