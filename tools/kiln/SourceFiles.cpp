//===- SourceFiles.cpp - Keeps outputs from replacing inputs --------------===//

#include "SourceFiles.h"

#include "Options.h"
#include "kiln/Driver/Model.h"
#include "kiln/Import/TF/Import.h"

#include "llvm/Support/FileSystem.h"

using namespace kiln;
namespace fs = llvm::sys::fs;

/// Every path that might be a file that the command reads.
static SmallVector<std::string> listSources(const CommandLine &line) {
  SmallVector<std::string> sources = {getTFGraphPath(line.getModel())};
  if (line.getModel().ends_with(".mlir"))
    sources.push_back(getWeightsPath(line.getModel()));
  for (Flag flag :
       {Flag::Weights, Flag::Const, Flag::Ops, Flag::Link, Flag::Calibrate,
        Flag::Input, Flag::Inputs, Flag::Data, Flag::Labels, Flag::ValData,
        Flag::ValLabels, Flag::FromTrace, Flag::Graph, Flag::Config}) {
    for (StringRef word : line.getAll(flag)) {
      SmallVector<Assignment> choices = getAssignments(word);
      // By itself, the word of --input is a tensor's name.
      if (flag != Flag::Input)
        choices.push_back({"", word});
      for (Assignment choice : choices)
        sources.append(
            {choice.value.str(), choice.value.rsplit(':').first.str()});
    }
  }
  return sources;
}

Expected<OutputFile &> kiln::addOutput(OutputFiles &files,
                                       const CommandLine &line, Flag flag,
                                       StringRef path) {
  for (const std::string &source : listSources(line))
    if (fs::is_regular_file(source) && fs::equivalent(source, path))
      return badValue(flag, path,
                      "it would replace a file that the command reads; give "
                      "another name");
  return files.add(path);
}
