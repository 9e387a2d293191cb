//===- Train.cpp - kiln train: from flags to a compiled step --------------===//

#include "Commands.h"
#include "ModelFlags.h"
#include "Options.h"
#include "TrainData.h"
#include "TrainLog.h"
#include "TrainLoop.h"
#include "TrainOutput.h"
#include "TrainSettings.h"
#include "kiln/Driver/Model.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

using namespace kiln;

namespace {
/// The stages of the command, in order. All that can be wrong with the flags
/// and files comes out before the first step.
class Training {
public:
  Training(const CommandLine &line, Ranks &ranks) : line(line), ranks(ranks) {}

  Error run();

private:
  Error readFlags();
  Error importModel();
  Error readData();
  Error chooseBatching();
  /// Imports the model again, for the sizes of the rows, and checks the data.
  Error specialize();
  Error train();

  bool hasLabels() const { return options.training->loss != LossKind::Tensor; }
  Error checkData(Dataset &set) const;
  Error resume(Trainer &trainer, Library &library);

  const CommandLine &line;
  Ranks &ranks;
  ModelOptions options;
  Target target;
  int threads = 0, batch = 0;
  Schedule schedule;
  std::unique_ptr<Model> model;
  TrainingPlan plan;
  std::optional<Dataset> data, held;
  /// What to tell the user once training starts.
  SmallVector<std::string> remarks;
};
} // namespace

Error Training::readFlags() {
  if (!line.has(Flag::Loss))
    return makeError("no loss is given; add --loss cross-entropy, --loss mse "
                     "or --loss TENSOR");
  for (auto [flag, needed] : {std::pair(Flag::Resume, Flag::Checkpoint),
                              {Flag::CheckpointEvery, Flag::Checkpoint},
                              {Flag::ValLabels, Flag::ValData}})
    if (line.has(flag) && !line.has(needed))
      return makeError(getSpelling(flag) + " needs " + getSpelling(needed) +
                       " FILE");
  if (line.has(Flag::HistogramEvery) && !line.has(Flag::LogDir))
    return makeError("--histogram-every needs --logdir DIR");
  for (auto [flag, count] :
       {std::pair(Flag::Threads, &threads),
        {Flag::Batch, &batch},
        {Flag::Epochs, &schedule.epochs},
        {Flag::LogEvery, &schedule.logEvery},
        {Flag::CheckpointEvery, &schedule.checkpointEvery}})
    if (Error error = getCount(line, flag).moveInto(*count))
      return error;
  schedule.epochs = std::max(schedule.epochs, 1);
  if (Error error = getHostTarget(line).moveInto(target))
    return error;
  if (Error error = getModelOptions(line).moveInto(options))
    return error;
  plan.loss = options.training->loss;
  // Held-out data is scored on the first output of `run`.
  if (!options.training->tensor.empty())
    options.outputs = {options.training->tensor};
  if (!ranks.isFirst())
    return Error::success();
  schedule.checkpoint = line.get(Flag::Checkpoint);
  return checkTrainingOutputs(line);
}

Error Training::importModel() {
  model = nullptr;
  if (Error error = Model::load(line.getModel(), options).moveInto(model))
    return error;
  plan.run = model->getSignature();
  plan.step = model->getSignature(kTrainStepName);
  model->getModule().lookupSymbol(plan.run.name)->walk([&](WriteOp) {
    plan.runHasEffects = true;
  });
  if (plan.step.inputs.size() == size_t(hasLabels()))
    return makeError("the model has no input to give data to");
  for (const TensorSpec &input : plan.step.inputs)
    if (input.shape.empty())
      return makeError("input " + quote(input.name) +
                       " is a scalar, but each input needs "
                       "the batch as its first axis, unless --const fixes it");
  return Error::success();
}

Error Training::readData() {
  if (Error error = readDataset(line, Flag::Data, Flag::Labels,
                                plan.step.inputs, hasLabels())
                        .moveInto(data))
    return error;
  for (const Column &column : data->getColumns())
    if (column.divisor != 1)
      remarks.push_back(llvm::formatv(
          "the bytes of {0} are divided by {1:f0}; see --pixel-max",
          column.source, column.divisor));
  if (!line.has(Flag::ValData))
    return Error::success();
  return readDataset(line, Flag::ValData, Flag::ValLabels, plan.step.inputs,
                     hasLabels())
      .moveInto(held);
}

Error Training::chooseBatching() {
  constexpr int kDefaultBatch = 32;
  const TensorSpec &first = plan.step.inputs.front();
  std::optional<int64_t> fixed = first.shape.front().asConstant();
  plan.isBatchFixed = fixed.has_value();
  plan.batch = fixed.value_or(batch ? batch : kDefaultBatch);
  if (!line.has(Flag::NoShuffle))
    plan.shuffleSeed = options.seed.value_or(0);
  if (!fixed)
    return Error::success();

  std::string fact = "input " + quote(first.name) + " fixes the batch at " +
                     std::to_string(*fixed);
  if (batch && batch != *fixed)
    return badValue(Flag::Batch, line.get(Flag::Batch),
                    fact + "; leave --batch out, or export the model with its "
                           "first axis open");
  if (*fixed == 0 || *fixed > data->size())
    return makeError(fact + ", and the data has " + Twine(data->size()) +
                     " rows; export the model with its first axis open");
  if (int64_t rest = data->size() % *fixed)
    remarks.push_back(llvm::formatv(
        "{0}, so each epoch leaves out {1} of the rows", fact, rest));
  return Error::success();
}

Error Training::checkData(Dataset &set) const {
  if (Error error = Dataset::create(plan.step.inputs,
                                    llvm::to_vector<0>(set.getColumns()))
                        .moveInto(set))
    return error;
  std::vector<int64_t> rows(plan.isBatchFixed ? plan.batch : 1);
  if (Error error = bindBatch(plan.step, set.gather(rows)).takeError())
    return withSubject("a batch of the data does not fit the model:",
                       std::move(error));
  if (plan.loss == LossKind::CrossEntropy)
    if (auto classes = plan.run.outputs.front().shape.back().asConstant())
      return set.checkClasses(*classes);
  return Error::success();
}

Error Training::specialize() {
  // The batch stays open, and so does a size that the held-out rows differ in.
  std::map<std::string, Dim> sizes;
  for (auto [i, input] : llvm::enumerate(plan.run.inputs)) {
    ArrayRef<int64_t> shape = data->getColumns()[i].values.getShape();
    for (size_t axis = 1; axis < shape.size(); ++axis)
      if (auto symbol = input.shape[axis].asSymbol())
        if (!held ||
            held->getColumns()[i].values.getShape()[axis] == shape[axis])
          sizes.try_emplace(symbol->str(), shape[axis]);
  }
  for (const TensorSpec &input : plan.run.inputs)
    if (auto symbol = input.shape.front().asSymbol();
        symbol && sizes.contains(symbol->str()))
      return makeError(
          "the open dimension " + quote(*symbol) +
          " is not always the first axis, but each input needs the "
          "batch there, unless --const fixes it");
  for (const auto &[symbol, size] : sizes) {
    options.maxDims.erase(symbol);
    bool isRenamed = false;
    for (auto &[key, value] : options.dims) {
      if (value.asSymbol() == symbol) {
        value = size;
        isRenamed = true;
      }
    }
    if (!isRenamed)
      options.dims[symbol] = size;
  }
  if (!sizes.empty())
    if (Error error = importModel())
      return error;
  if (Error error = checkData(*data))
    return error;
  return held ? checkData(*held) : Error::success();
}

Error Training::resume(Trainer &trainer, Library &library) {
  if (schedule.checkpoint.empty() ||
      !llvm::sys::fs::exists(schedule.checkpoint))
    return Error::success();
  std::string name = quote(schedule.checkpoint);
  if (!line.has(Flag::Resume)) {
    remarks.push_back(name + " will be replaced; --resume would go on from it");
    return Error::success();
  }
  if (Error error = trainer.resume(schedule.checkpoint))
    return withSubject("cannot resume:", std::move(error));
  int64_t epochs =
      llvm::divideCeilSigned(trainer.getSteps(), trainer.getStepsPerEpoch());
  if (epochs > schedule.epochs)
    return makeError("cannot resume: " + name + " has reached epoch " +
                     Twine(epochs) + "; give --epochs of at least that");
  remarks.push_back("resuming from " + name + " after step " +
                    std::to_string(trainer.getSteps()));
  if (!line.has(Flag::LearningRate))
    return Error::success();
  return library.setLearningRate(
      static_cast<float>(options.training->optimizer.learningRate));
}

/// Says how many of the steps that were tried the loss scale has cost.
static Error reportLossScale(Library &library, int64_t tried) {
  Tensor scale(DType::F32, {}), taken(DType::I64, {});
  if (Error error = library.readVariable(kLossScaleVariable.str(), scale))
    return error;
  if (Error error = library.readVariable(kStepVariable.str(), taken))
    return error;
  llvm::outs() << "the loss scale is "
               << llvm::format("%.9g", scale.getAsDouble(0)) << "; "
               << tried - taken.getAsInteger(0) << " of " << tried
               << " steps overflowed f16 and were skipped\n";
  return Error::success();
}

Error Training::train() {
  NamedTensors given = model->getTFVariables();
  given.insert(options.weights.begin(), options.weights.end());
  Expected<std::unique_ptr<Library>> library = model->compile(target, threads);
  if (!library)
    return library.takeError();
  model = nullptr;
  Expected<TrainOutput> output =
      TrainOutput::create(line, given, (*library)->getWeights());
  if (!output)
    return output.takeError();
  if (!schedule.checkpoint.empty() || ranks.getCount() > 1)
    if (Error error =
            describeRun(line, options, plan, *data, output->getFrozen())
                .moveInto(plan.settings))
      return error;
  const Dataset *scored = held ? &*held : nullptr;
  if (ranks.getCount() > 1) {
    RunSettings all =
        describeRank(line, target, scored, (*library)->getWeights());
    all.insert(plan.settings.begin(), plan.settings.end());
    if (Error error = compareSettings(ranks, all))
      return error;
  }
  Trainer trainer(**library, *data, plan, ranks);
  if (Error error = resume(trainer, **library))
    return error;
  if (Error error = trainer.start())
    return error;
  if (options.training->isDistributed)
    remarks.push_back(llvm::formatv(
        "ranks: {0}; rows in a batch: {1}; threads of rank 0: {2}",
        ranks.getCount(), plan.batch, (*library)->getThreadCount()));
  std::unique_ptr<TrainLog> log;
  if (line.has(Flag::LogDir) && ranks.isFirst()) {
    // The log looks at whole batches, with no help from the other ranks.
    ModelOptions alone = options;
    alone.training->isDistributed = false;
    if (Error error =
            TrainLog::create(line, alone, target, trainer, **library,
                             schedule.epochs * trainer.getStepsPerEpoch())
                .moveInto(log))
      return error;
  }
  schedule.log = log.get();
  if (Error error = ranks.agree())
    return error;

  if (ranks.isFirst())
    for (const std::string &remark : remarks)
      llvm::outs() << remark << '\n';
  llvm::outs().flush();
  if (Error error = runEpochs(trainer, ranks, scored, schedule))
    return error;
  if (!ranks.isFirst())
    return Error::success();
  if (options.training->optimizer.scalesLoss)
    if (Error error = reportLossScale(**library, trainer.getSteps()))
      return error;
  Expected<NamedTensors> weights = trainer.getWeights();
  return weights ? output->write(*weights) : weights.takeError();
}

Error Training::run() {
  for (auto stage :
       {&Training::readFlags, &Training::importModel, &Training::readData,
        &Training::chooseBatching, &Training::specialize, &Training::train})
    if (Error error = ranks.agree((this->*stage)()))
      return error;
  return Error::success();
}

Error kiln::trainCommand(const CommandLine &line) {
  Ranks ranks;
  if (line.has(Flag::Distributed)) {
    if (Error error = Ranks::join().moveInto(ranks))
      return error;
  } else if (std::optional<Launch> launch = Launch::find();
             launch && launch->count > 1 && launch->rank == 0) {
    llvm::errs() << "kiln: warning: " << launch->count
                 << " processes were started without --distributed, so each "
                    "trains alone; add it, or give each its own -o and "
                    "--checkpoint\n";
  }
  Error error = Training(line, ranks).run();
  ranks.finish();
  if (!error || ranks.isFirst())
    return error;
  // The first rank has the same error, and reports it.
  llvm::consumeError(std::move(error));
  std::exit(EXIT_FAILURE);
}
