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

/// Ends the process by the signal that came, so that a shell sees why.
[[noreturn]] static void stop(const Trainer &trainer, StringRef checkpoint) {
  llvm::errs() << "kiln: stopped after step " << trainer.getSteps()
               << (checkpoint.empty()
                       ? "; nothing is saved without --checkpoint"
                       : "; --resume goes on from " + quote(checkpoint))
               << '\n';
  std::signal(stopSignal, SIG_DFL);
  std::raise(stopSignal);
  std::_Exit(EXIT_FAILURE);
}

static Expected<std::string> describeScore(Trainer &trainer,
                                           const Dataset &held, TrainLog *log) {
  Expected<Score> score =
      trainer.evaluate(held, [] { return stopSignal != 0; });
  if (!score)
    return score.takeError();
  std::string text;
  if (stopSignal)
    return text;
  if (log)
    log->addValidation(*score);
  llvm::raw_string_ostream os(text);
  os << llvm::format(", val loss %.6g", score->loss);
  if (score->accuracy)
    os << llvm::format(", val accuracy %.2f%%", 100 * *score->accuracy);
  return text;
}

static Error takeSteps(Trainer &trainer, const Dataset *held,
                       const Schedule &schedule) {
  constexpr std::chrono::minutes kLongestUnsaved(5);
  int64_t perEpoch = trainer.getStepsPerEpoch();
  Progress progress(trainer.getSteps(), perEpoch, schedule.epochs);
  Clock::time_point lastSaved = Clock::now();
  while (trainer.getSteps() < schedule.epochs * perEpoch && !stopSignal) {
    if (schedule.log)
      schedule.log->beforeStep();
    Expected<float> loss = trainer.step();
    if (!loss)
      return loss.takeError();
    if (schedule.log)
      schedule.log->afterStep(*loss);
    int64_t steps = trainer.getSteps();
    auto isDue = [&](int64_t interval) {
      return interval && steps % interval == 0;
    };
    if (isDue(schedule.logEvery)) {
      std::string text;
      llvm::raw_string_ostream(text)
          << "step " << steps << llvm::format(": loss %.9g", *loss);
      progress.print(text);
    }
    if (!schedule.checkpoint.empty() &&
        (isDue(perEpoch) || isDue(schedule.checkpointEvery) ||
         Clock::now() - lastSaved > kLongestUnsaved)) {
      // A run that resumes from here must find no gap in its curves.
      if (schedule.log)
        schedule.log->flush();
      if (Error error = trainer.save(schedule.checkpoint))
        return error;
      lastSaved = Clock::now();
    }
    if (!isDue(perEpoch)) {
      progress.update(steps, trainer.getEpochLoss());
      continue;
    }
    Expected<std::string> score =
        held ? describeScore(trainer, *held, schedule.log) : "";
    if (!score)
      return score.takeError();
    progress.finishEpoch(steps, trainer.getEpochLoss(), *score);
  }
  return Error::success();
}

Error kiln::runEpochs(Trainer &trainer, const Dataset *held,
                      const Schedule &schedule) {
  auto restore = deferStopSignals();
  if (Error error = takeSteps(trainer, held, schedule))
    return error;
  if (schedule.log)
    schedule.log->flush();
  if (!stopSignal)
    return Error::success();
  if (!schedule.checkpoint.empty())
    if (Error error = trainer.save(schedule.checkpoint))
      return error;
  stop(trainer, schedule.checkpoint);
}
