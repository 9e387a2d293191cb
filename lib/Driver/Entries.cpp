//===- Entries.cpp - Puts a model's entries together ----------------------===//

#include "Entries.h"

#include "kiln/Builder/Random.h"
#include "kiln/Support/Text.h"
#include "kiln/Training/Step.h"
#include "kiln/Training/Weights.h"

#include "llvm/ADT/StringExtras.h"

using namespace kiln;
using mlir::func::FuncOp;

static bool hasOwnFlags(const EntryOptions &options) {
  return !options.inputs.empty() || !options.outputs.empty() ||
         !options.grad.empty();
}

/// The entries to import, but for the training step, which goes with the first.
static Expected<SmallVector<NamedEntry, 0>>
listEntries(const ModelOptions &options, ArrayRef<std::string> stored) {
  if (!options.entries.empty())
    return options.entries;
  std::string first = options.onlyEntry.empty() || options.training
                          ? kEntryName.str()
                          : options.onlyEntry;
  if (stored.size() == 1)
    return SmallVector<NamedEntry, 0>{{first, options}};

  SmallVector<NamedEntry, 0> entries;
  if (llvm::is_contained(stored, first))
    entries.push_back({first, options});
  else if (hasOwnFlags(options) || options.training ||
           !options.onlyEntry.empty())
    return makeError("the model has no entry " + quote(first) +
                     "; choose with --entry among " + quoteAll(stored));
  if (options.onlyEntry.empty())
    for (const std::string &name : stored)
      if (name != first)
        entries.push_back({name, {}});
  return entries;
}

/// The flags for importing `entry`.
static ImportOptions getOptions(const ModelOptions &all,
                                const NamedEntry &entry) {
  ImportOptions options = all;
  static_cast<EntryOptions &>(options) = entry.options;
  if (!all.training)
    return options;
  options.mode = Mode::Inference;
  if (options.samples && all.training->loss != LossKind::Tensor) {
    // The labels are no input of the model.
    std::string labels = build::kLabelsName.str();
    while (options.samples->contains(labels + "_"))
      labels += '_';
    options.samples->erase(labels);
    llvm::erase(options.inputs, labels);
  }
  return options;
}

static ImportOptions getStepOptions(const ModelOptions &all,
                                    const NamedEntry &entry) {
  ImportOptions options = getOptions(all, entry);
  options.mode = all.mode == Mode::Inference ? Mode::Inference : Mode::Training;
  if (!options.grad.empty())
    llvm::erase_if(options.outputs,
                   [](StringRef name) { return name.starts_with("grad."); });
  options.grad.clear();
  options.wrt.clear();
  if (!all.training->tensor.empty())
    options.outputs = {all.training->tensor};
  return options;
}

/// A loss that is misspelt or not built in is taken for a tensor's name.
static Error addLossAdvice(Error error, const TrainingOptions &options) {
  std::string message = llvm::toString(std::move(error));
  if (options.loss == LossKind::Tensor &&
      StringRef(message).contains(quote(options.tensor) + "; its outputs"))
    message += "; --loss takes cross-entropy, mse or a tensor";
  return makeError(message);
}

Error kiln::checkEntryName(StringRef name) {
  if (name.empty() ||
      !llvm::all_of(name,
                    [](char c) { return llvm::isAlnum(c) || c == '_'; }) ||
      name == "model")
    return makeError("an entry cannot be called " + quote(name) +
                     ": NAME_ and the entry's name must make a C identifier "
                     "other than NAME_model");
  return Error::success();
}

/// Moves the entry of `part`, as `name`, and its new variables into `module`.
static Expected<FuncOp> merge(OwnedModule &module, OwnedModule part,
                              StringRef name) {
  if (Error error = checkEntryName(name))
    return error;
  FuncOp entry = *part->getOps<FuncOp>().begin();
  if (!module)
    module = mlir::ModuleOp::create(part->getLoc());
  mlir::Block &body = *module->getBody();
  mlir::SymbolTable earlier(*module);
  auto firstEntry = llvm::find_if(body, llvm::IsaPred<FuncOp>);
  for (VariableOp variable :
       llvm::make_early_inc_range(part->getOps<VariableOp>()))
    if (!earlier.lookup<VariableOp>(variable.getName()))
      variable->moveBefore(&body, firstEntry);
  if (module->lookupSymbol(name))
    return makeError("the model cannot have an entry " + quote(name) +
                     ", since another entry or a variable has that name");
  entry.setName(name);
  entry->moveBefore(&body, body.end());
  return entry;
}

Expected<OwnedModule>
kiln::assembleEntries(const ModelOptions &options, ArrayRef<std::string> stored,
                      EntryImporter import,
                      function_ref<Error(mlir::ModuleOp)> finish) {
  Expected<SmallVector<NamedEntry, 0>> entries = listEntries(options, stored);
  if (!entries)
    return entries.takeError();
  OwnedModule module;
  auto add = [&](StringRef source, StringRef name,
                 const ImportOptions &flags) -> Expected<FuncOp> {
    Expected<OwnedModule> part = import(source, flags);
    if (!part)
      return part.takeError();
    return merge(module, std::move(*part), name);
  };
  for (const NamedEntry &entry : *entries)
    if (!options.training || options.onlyEntry != kTrainStepName)
      if (Error error = add(entry.name, entry.name, getOptions(options, entry))
                            .takeError())
        return error;
  FuncOp step;
  if (options.training)
    if (Error error = add(entries->front().name, kTrainStepName,
                          getStepOptions(options, entries->front()))
                          .moveInto(step))
      return addLossAdvice(std::move(error), *options.training);
  if (finish)
    if (Error error = finish(*module))
      return error;

  try {
    SmallVector<std::string> mutables =
        build::chooseMutable(*module, options.mutables);
    if (step)
      build::makeTrainingStep(step, *options.training);
    build::makeVariables(*module, mutables);
  } catch (const build::BuildError &error) {
    return makeError(error.what());
  }
  if (options.seed)
    build::setSeed(*module, *options.seed);
  return module;
}
