//===- TrainLog.cpp - What kiln train writes for TensorBoard --------------===//

#include "TrainLog.h"

#include "Describe.h"
#include "Options.h"
#include "kiln/Support/Text.h"
#include "kiln/Training/Probes.h"

using namespace kiln;

Error TrainLog::compileProbes(StringRef model, const ModelOptions &options,
                              const Target &target, int threads) {
  hasAccuracy = options.training->loss == LossKind::CrossEntropy;
  std::unique_ptr<Model> copy;
  if (Error error = Model::load(model, options).moveInto(copy))
    return error;
  if (Error error = copy->modify([&](mlir::ModuleOp module) {
        build::replaceByProbes(module, hasAccuracy);
      }))
    return error;
  if (Error error = copy->compile(target, threads).moveInto(probes))
    return error;
  for (bool areWeights : {true, false})
    for (const TensorSpec &spec : probes->getVariables(areWeights))
      copies[spec.name] = Tensor(spec.type, *asConstants(spec.shape));
  return Error::success();
}

Expected<std::unique_ptr<TrainLog>>
TrainLog::create(const CommandLine &line, const ModelOptions &options,
                 const Target &target, Trainer &trainer, Library &library,
                 int64_t lastStep) {
  std::unique_ptr<TrainLog> log(new TrainLog(trainer, library, lastStep));
  Expected<int> histogramEvery = getCount(line, Flag::HistogramEvery);
  if (!histogramEvery)
    return histogramEvery.takeError();
  log->lossEvery = 1 + lastStep / 100000;
  log->accuracyEvery =
      std::clamp<int64_t>(lastStep / 200, 1, 20) * log->lossEvery;
  log->histogramEvery =
      *histogramEvery ? *histogramEvery : std::max<int64_t>(lastStep / 30, 20);

  Expected<Outline> outline =
      Model::outline(line.getModel(), options, /*isRefused=*/false);
  if (!outline)
    return outline.takeError();
  Expected<inspect::Dataflow> flow =
      traceModel(line.getModel(), options, target, Stage::Differentiated,
                 *outline, /*mostVertices=*/0);
  if (!flow)
    return flow.takeError();
  if (Error error = log->compileProbes(line.getModel(), options, target,
                                       library.getThreadCount()))
    return error;

  if (Error error =
          inspect::createEventPath(line.get(Flag::LogDir)).moveInto(log->path))
    return error;
  std::error_code code;
  log->file.emplace(log->path, code);
  if (code) {
    log->file.reset();
    return makeError("--logdir: cannot write " + quote(log->path) + ": " +
                     code.message());
  }
  log->file->SetUnbuffered();
  int64_t steps = trainer.getSteps();
  log->events.startAt(steps == 0 ? 0 : steps + 1);
  log->events.addGraph(*flow);
  if (steps == 0)
    log->addWeights();
  log->flush();
  return log;
}

void TrainLog::flush() {
  lastFlush = Clock::now();
  std::string bytes = events.take();
  if (!file)
    return;
  *file << bytes;
  if (std::error_code code = file->error()) {
    llvm::errs() << "kiln: warning: the log stops here: cannot write "
                 << quote(path) << ": " << code.message() << '\n';
    file->clear_error();
    file.reset();
  }
}

Error TrainLog::copyVariables() {
  for (auto &[name, value] : copies) {
    if (Error error = library.readVariable(name, value))
      return error;
    if (Error error = probes->writeVariable(name, value))
      return error;
  }
  return Error::success();
}

/// Each probe starts from the step's state, so it draws the step's random
/// numbers.
Error TrainLog::probe(StringRef entry, ArrayRef<Tensor> batch) {
  if (Error error = copyVariables())
    return error;
  if (Error error = probes->selectEntry(entry))
    return error;
  Expected<Arguments> arguments = bindBatch(probes->getSignature(), batch);
  if (!arguments)
    return arguments.takeError();
  if (Error error = probes->prepare(std::move(*arguments)))
    return error;
  return probes->call();
}

Error TrainLog::runProbes(int64_t step, bool wantsAccuracy,
                          bool wantsGradients) {
  SmallVector<Tensor, 0> batch = trainer.getNextBatch();
  if (const Tensor &labels = batch.back();
      wantsAccuracy && labels.getNumElements() > 0) {
    if (Error error = probe(build::kLogitsProbeName, batch))
      return error;
    int64_t hits = countCorrect(probes->getOutputs().front(), labels);
    events.addScalar("accuracy/train", step,
                     double(hits) / double(labels.getNumElements()));
    correct += hits;
    scored += labels.getNumElements();
  }
  if (!wantsGradients)
    return Error::success();
  if (Error error = probe(build::kGradientsProbeName, batch))
    return error;
  for (auto [spec, gradient] :
       llvm::zip_equal(probes->getSignature().outputs, probes->getOutputs()))
    events.addHistogram("gradients/" + spec.name, step, gradient);
  return Error::success();
}

bool TrainLog::isHistogramDue(int64_t step) const {
  return step == 1 || step == lastStep || step % histogramEvery == 0;
}

void TrainLog::addWeights() {
  for (const auto &[name, weight] : library.getWeights())
    events.addHistogram("weights/" + name, trainer.getSteps(), weight);
}

void TrainLog::beforeStep() {
  int64_t step = trainer.getSteps() + 1;
  bool wantsAccuracy = hasAccuracy && step % accuracyEvery == 0;
  // What fails here is about to fail in the step, which will say why.
  if (file && (wantsAccuracy || isHistogramDue(step)))
    llvm::consumeError(runProbes(step, wantsAccuracy, isHistogramDue(step)));
}

void TrainLog::afterStep(float loss) {
  constexpr std::chrono::seconds kLongestUnflushed(1);
  int64_t step = trainer.getSteps();
  if (step % lossEvery == 0)
    events.addScalar("loss/train", step, loss);
  if (step % trainer.getStepsPerEpoch() == 0) {
    events.addScalar("loss/train_epoch", step, trainer.getEpochLoss());
    if (scored > 0)
      events.addScalar("accuracy/train_epoch", step,
                       double(correct) / double(scored));
    correct = scored = 0;
  }
  if (file && isHistogramDue(step))
    addWeights();
  if (Clock::now() - lastFlush > kLongestUnflushed)
    flush();
}

void TrainLog::addValidation(const Score &score) {
  events.addScalar("loss/validation", trainer.getSteps(), score.loss);
  if (score.accuracy)
    events.addScalar("accuracy/validation", trainer.getSteps(),
                     *score.accuracy);
  flush();
}
