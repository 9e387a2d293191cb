//===- Launcher.cpp - Getting a model ready to call -----------------------===//

#include "Launcher.h"

#include "ModelFlags.h"
#include "Options.h"
#include "kiln/Driver/Verify.h"
#include "kiln/Support/Text.h"

using namespace kiln;

Error Launcher::readFlags() {
  if (line.has(Flag::Verify) && line.has(Flag::Interpret))
    return makeError(
        "--verify runs the interpreter already; leave out --interpret");
  if (Error error = getHostTarget(line).moveInto(target))
    return error;
  if (Error error = getCount(line, Flag::Threads).moveInto(threads))
    return error;
  if (Error error = getModelOptions(line).moveInto(options))
    return error;
  options.onlyEntry = line.has(Flag::Entry) ? line.get(Flag::Entry)
                      : options.training    ? kTrainStepName
                                            : kEntryName;
  if (options.training && options.onlyEntry != kTrainStepName)
    return badValue(Flag::Entry, options.onlyEntry,
                    "with --loss, the entry that is called is train_step");
  if (line.getCommand() == Command::Bench && !line.has(Flag::Input) &&
      !line.has(Flag::Inputs))
    return Error::success();

  if (Error error = getFeeds(line).moveInto(options.samples))
    return error;
  options.specialize = !line.has(Flag::KeepDims);
  // The names are sorted, so the order of the flags cannot matter.
  for (const auto &[name, value] : *options.samples) {
    if (options.constants.contains(name))
      return badValue(Flag::Const, name, "it is also fed as an input");
    options.inputs.push_back(name);
  }
  return Error::success();
}

Error Launcher::openCompiled() {
  SmallVector<Flag> refused = {Flag::MaxDim,    Flag::Shape,     Flag::Const,
                               Flag::Weights,   Flag::CPU,       Flag::Triple,
                               Flag::Interpret, Flag::Verify,    Flag::GPU,
                               Flag::Place,     Flag::NoWinograd};
  llvm::append_range(refused, getModelFlags());
  if (options.precision != DType::F32)
    refused.push_back(Flag::Precision);
  if (options.samples)
    refused.push_back(Flag::Dim);
  for (Flag flag : refused)
    if (line.has(flag))
      return makeError(getSpelling(flag) + " does not apply to " +
                       quote(line.getModel()) + ", which is compiled already");
  sizes = options.dims;
  return Library::open(line.getModel(), line.get(Flag::Name), threads,
                       options.onlyEntry)
      .moveInto(library);
}

Expected<Launcher> Launcher::create(const CommandLine &line) {
  Expected<ModelKind> kind = identifyModel(line.getModel());
  if (!kind)
    return kind.takeError();
  Launcher launcher(line);
  if (Error error = launcher.readFlags())
    return error;
  if (*kind == ModelKind::Library) {
    if (Error error = launcher.openCompiled())
      return error;
  } else if (!launcher.options.samples && line.has(Flag::KeepDims)) {
    std::map<std::string, Dim> &dims = launcher.options.dims;
    for (const auto &[key, size] : llvm::make_early_inc_range(dims))
      if (size.isConstant())
        launcher.sizes.insert(dims.extract(key));
  }
  return launcher;
}

Error Launcher::fetch(ArrayRef<std::string> outputs) {
  if (!library) {
    if (!options.training)
      options.outputs.assign(outputs.begin(), outputs.end());
    model = nullptr;
    if (Error error = Model::load(line.getModel(), options).moveInto(model))
      return error;
  }
  for (const std::string &name : outputs)
    if (Error error =
            findTensor(getSignature().outputs, name, "output").takeError())
      return error;
  return Error::success();
}

Expected<Arguments> Launcher::getArguments() const {
  return options.samples ? bindArguments(getSignature(), *options.samples)
                         : makeUpArguments(getSignature(), sizes);
}

Expected<SmallVector<Tensor, 0>> Launcher::verify(const Arguments &arguments,
                                                  int steps) {
  ModelOptions quiet = options;
  quiet.report = nullptr;
  return kiln::verify({[&] { return Model::load(line.getModel(), quiet); },
                       target, options.precision, threads, steps},
                      arguments, llvm::outs());
}

Expected<Library &> Launcher::getLibrary() {
  if (library)
    return *library;
  if (Error error = model->compile(target, threads).moveInto(library))
    return error;
  model = nullptr;
  return *library;
}
