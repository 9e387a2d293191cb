//===- Run.cpp - kiln run -------------------------------------------------===//

#include "Commands.h"
#include "Launcher.h"
#include "Options.h"
#include "PrintTensor.h"
#include "kiln/Support/Text.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace kiln;
using Tensors = SmallVector<Tensor, 0>;

namespace {
/// An output that is saved to `file`, or printed if that is null.
struct Fetch {
  std::string name;
  OutputFile *file = nullptr;
};
} // namespace

/// Reads NAME[=FILE]. Where that can be done in more than one way, the model
/// decides: the name must be one of its tensors.
static Expected<Assignment> splitOutput(StringRef word, Launcher &launcher) {
  SmallVector<Assignment> all = getAssignments(word), choices;
  for (Assignment choice : all) {
    StringRef folder = llvm::sys::path::parent_path(choice.value);
    if (!choice.value.empty() &&
        (folder.empty() || llvm::sys::fs::is_directory(folder)))
      choices.push_back(choice);
  }
  if (all.empty() || !word.ends_with(".npy"))
    choices.push_back({word, ""});
  if (choices.size() == 1 && (all.empty() || !choices[0].value.empty()))
    return choices[0];
  for (Assignment choice : choices)
    if (!llvm::errorToBool(launcher.fetch(choice.name.str())))
      return choice;
  if (all[0].value.empty())
    return badValue(Flag::Output, word, "write it as NAME=FILE.npy, or NAME");
  return all[0];
}

static Expected<SmallVector<Fetch>>
getFetches(const CommandLine &line, Launcher &launcher, OutputFiles &files) {
  SmallVector<Fetch> fetches;
  for (StringRef word : line.getAll(Flag::Output)) {
    Expected<Assignment> output = splitOutput(word, launcher);
    if (!output)
      return output.takeError();
    fetches.push_back({output->name.str()});
    if (output->value.empty())
      continue;
    Expected<OutputFile &> file = files.add(output->value);
    if (!file)
      return file.takeError();
    fetches.back().file = &*file;
  }
  return fetches;
}

static Expected<Tensors> runInterpreter(Model &model,
                                        const Arguments &arguments, int steps) {
  Tensors outputs;
  for (int step = 0; step < steps; ++step)
    if (Error error = model.interpret(arguments.inputs).moveInto(outputs))
      return error;
  return outputs;
}

static Expected<Tensors> execute(Launcher &launcher, const Arguments &arguments,
                                 int steps) {
  Expected<Library &> library = launcher.getLibrary();
  if (!library)
    return library.takeError();
  if (Error error = library->prepare(arguments))
    return error;
  for (int step = 0; step < steps; ++step)
    if (Error error = library->call())
      return error;
  return Tensors(library->getOutputs());
}

static Error deliver(ArrayRef<Fetch> fetches, ArrayRef<TensorSpec> specs,
                     ArrayRef<Tensor> outputs) {
  if (fetches.empty())
    for (auto [spec, value] : llvm::zip_equal(specs, outputs))
      printTensor(spec.name, value, llvm::outs());
  for (const Fetch &fetch : fetches) {
    Expected<size_t> index = findTensor(specs, fetch.name, "output");
    if (!index)
      return index.takeError();
    const Tensor &value = outputs[*index];
    if (!fetch.file)
      printTensor(fetch.name, value, llvm::outs());
    else if (Error error = fetch.file->write(
                 [&](raw_ostream &os) { writeNpy(value, os); }))
      return error;
  }
  return Error::success();
}

Error kiln::runCommand(const CommandLine &line) {
  Expected<int> count = getCount(line, Flag::Steps);
  if (!count)
    return count.takeError();
  int steps = std::max(*count, 1);
  Expected<Launcher> launcher = Launcher::create(line);
  if (!launcher)
    return launcher.takeError();
  OutputFiles files;
  Expected<SmallVector<Fetch>> fetches = getFetches(line, *launcher, files);
  if (!fetches)
    return fetches.takeError();

  SmallVector<std::string> names;
  for (const Fetch &fetch : *fetches)
    if (!llvm::is_contained(names, fetch.name))
      names.push_back(fetch.name);
  if (Error error = launcher->fetch(names))
    return error;
  Expected<Arguments> arguments = launcher->getArguments();
  if (!arguments)
    return arguments.takeError();

  Expected<Tensors> outputs =
      line.has(Flag::Verify) ? launcher->verify(*arguments, steps)
      : line.has(Flag::Interpret)
          ? runInterpreter(launcher->getModel(), *arguments, steps)
          : execute(*launcher, *arguments, steps);
  if (!outputs)
    return outputs.takeError();
  if (Error error =
          deliver(*fetches, launcher->getSignature().outputs, *outputs))
    return error;
  return files.commit();
}
