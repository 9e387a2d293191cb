//===- TrainSettings.cpp - What two runs of kiln train must share ---------===//

#include "TrainSettings.h"

#include "kiln/Import/TF/Import.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/xxhash.h"

using namespace kiln;

static std::string hash(StringRef bytes) {
  return llvm::utohexstr(llvm::xxh3_64bits(bytes));
}

static std::string hash(const NamedTensors &tensors) {
  std::string all;
  for (const auto &[name, value] : tensors)
    all += name +
           hash(StringRef(value.getBytes().data(), value.getBytes().size()));
  return hash(all);
}

/// The learning rate and the number of epochs are left out, so they may change.
Expected<RunSettings> kiln::describeRun(const CommandLine &line,
                                        const ModelOptions &options,
                                        const TrainingPlan &plan,
                                        const Dataset &data,
                                        const NamedTensors &frozen) {
  static constexpr StringRef kOptimizers[] = {"adam", "adamw", "sgd",
                                              "momentum"};
  auto file = readFile(getTFGraphPath(line.getModel()));
  if (!file)
    return file.takeError();
  const OptimizerOptions &optimizer = options.training->optimizer;
  auto number = [](std::optional<double> value) {
    std::string text;
    llvm::raw_string_ostream(text) << llvm::format("%.9g", value.value_or(0));
    return value ? text : "not given";
  };
  auto given = [&](Flag flag) {
    return line.has(flag) ? "given" : "not given";
  };
  RunSettings settings = {
      {"the model's file", hash((*file)->getBuffer())},
      {"the weights that are not trained", hash(frozen)},
      {"--const", hash(options.constants)},
      {"--batch", std::to_string(plan.batch)},
      {"--seed", std::to_string(options.seed.value_or(0))},
      {"--no-shuffle", given(Flag::NoShuffle)},
      {"--inference", given(Flag::Inference)},
      {"--loss", quote(line.get(Flag::Loss))},
      {"--loss-on", quote(line.get(Flag::LossOn))},
      {"--optimizer", kOptimizers[static_cast<int>(optimizer.kind)].str()},
      {"--weight-decay", number(optimizer.weightDecay)},
      {"--clip-norm", number(optimizer.clipNorm)},
      {"--betas", number(optimizer.beta1) + "," + number(optimizer.beta2)},
      {"--epsilon", number(optimizer.epsilon)},
      {"--momentum", number(optimizer.momentum)}};
  for (auto [i, input] : llvm::enumerate(plan.step.inputs))
    settings["the data for " + quote(input.name)] = data.hash(i);
  return settings;
}

RunSettings kiln::describeRank(const CommandLine &line, const Target &target,
                               const Dataset *held,
                               const NamedTensors &weights) {
  RunSettings settings = {{"the first weights", hash(weights)},
                          {"the CPU, which --cpu chooses", target.tuneCPU}};
  for (Flag flag :
       {Flag::Epochs, Flag::LearningRate, Flag::Precision, Flag::Target})
    settings[getSpelling(flag).str()] =
        line.has(flag) ? quote(line.get(flag)) : "not given";
  std::string &digests = settings["the held-out data"] = held ? "" : "none";
  for (size_t i = 0; held && i < held->getColumns().size(); ++i)
    digests += (i ? " " : "") + held->hash(i);
  return settings;
}
