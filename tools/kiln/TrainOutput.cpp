//===- TrainOutput.cpp - The weights that kiln train writes ---------------===//

#include "TrainOutput.h"

#include "Options.h"
#include "SourceFiles.h"
#include "kiln/Import/ONNX/Weights.h"
#include "kiln/Support/Text.h"
#include "kiln/abi.h"

#include "llvm/Support/FileSystem.h"

using namespace kiln;
namespace fs = llvm::sys::fs;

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
    Expected<OutputFile &> file = addOutput(trial, line, flag, path);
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
