//===- TrainOutput.cpp - The weights that kiln train writes ---------------===//

#include "TrainOutput.h"

#include "Options.h"
#include "kiln/Import/ONNX/Weights.h"
#include "kiln/Import/TF/Import.h"
#include "kiln/Support/Text.h"
#include "kiln/abi.h"

#include "llvm/Support/FileSystem.h"

using namespace kiln;
namespace fs = llvm::sys::fs;

/// Every path that might be a file that the command reads.
static SmallVector<std::string> getSources(const CommandLine &line) {
  SmallVector<std::string> sources = {getTFGraphPath(line.getModel())};
  if (line.getModel().ends_with(".mlir"))
    sources.push_back(getWeightsPath(line.getModel()));
  for (Flag flag : {Flag::Weights, Flag::Const, Flag::Data, Flag::Labels,
                    Flag::ValData, Flag::ValLabels}) {
    for (StringRef word : line.getAll(flag)) {
      SmallVector<Assignment> choices = getAssignments(word);
      choices.push_back({"", word});
      for (Assignment choice : choices)
        sources.append(
            {choice.value.str(), choice.value.rsplit(':').first.str()});
    }
  }
  return sources;
}

Error kiln::checkTrainingOutputs(const CommandLine &line) {
  if (!line.has(Flag::OutputFile))
    return makeError(
        "no file is given for the trained weights; add -o FILE.safetensors");
  // The drafts go at once, so that a run that is killed leaves none behind.
  OutputFiles trial;
  for (Flag flag : {Flag::OutputFile, Flag::Checkpoint}) {
    StringRef path = line.get(flag);
    if (path.empty())
      continue;
    for (const std::string &source : getSources(line))
      if (fs::is_regular_file(source) && fs::equivalent(source, path))
        return badValue(flag, path,
                        "training reads this file; give another name");
    Expected<OutputFile &> file = trial.add(path);
    if (!file)
      return file.takeError();
    if (file->isStream() && (flag == Flag::Checkpoint || path != "/dev/null"))
      return badValue(flag, path,
                      "cannot write there, since it is not a regular file");
  }
  return Error::success();
}

static NamedTensors join(NamedTensors first, const NamedTensors &second) {
  first.insert(second.begin(), second.end());
  return first;
}

Expected<TrainOutput> TrainOutput::create(const CommandLine &line,
                                          const NamedTensors &replaced,
                                          const NamedTensors &variables) {
  TrainOutput output(line.getModel(), line.get(Flag::OutputFile));
  Expected<ModelKind> kind = identifyModel(output.model);
  if (!kind)
    return kind.takeError();
  NamedTensors own;
  if (*kind == ModelKind::ONNX) {
    if (Error error = readONNXWeights(output.model).moveInto(own))
      return error;
  } else if (output.isONNX()) {
    return badValue(Flag::OutputFile, output.path,
                    "only an ONNX model can be copied; write .safetensors");
  } else if (std::string beside = getWeightsPath(output.model);
             *kind == ModelKind::Graph && fs::exists(beside)) {
    if (Error error = readSafetensors(beside).moveInto(own))
      return error;
  }
  output.frozen = join(replaced, own);
  for (const auto &[name, value] : variables)
    output.frozen.erase(name);

  NamedTensors all = join(variables, output.frozen);
  if (output.isONNX()) {
    if (Error error = replaceONNXWeights(output.model, all).takeError())
      return error;
    return output;
  }
  for (const auto &[name, value] : all)
    if (!isSafetensorsKey(name))
      return badValue(Flag::OutputFile, output.path,
                      "safetensors cannot hold a weight called " + quote(name));
  return output;
}

Error TrainOutput::write(const NamedTensors &variables) const {
  NamedTensors weights = join(variables, frozen);
  std::string copy;
  if (isONNX())
    if (Error error = replaceONNXWeights(model, weights).moveInto(copy))
      return error;
  std::map<std::string, std::string> metadata;
  for (const auto &[name, value] : frozen)
    metadata[KILN_ABI_FROZEN_PREFIX + name] = "";

  OutputFiles files;
  Expected<OutputFile &> file = files.add(path);
  if (!file)
    return file.takeError();
  auto writer = [&](raw_ostream &os) {
    if (isONNX())
      os << copy;
    else
      writeSafetensors(weights, os, metadata);
  };
  if (Error error = file->write(writer))
    return error;
  return files.commit();
}
