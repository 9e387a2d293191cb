//===- Entries.cpp - Entries that share a TensorFlow model's variables ----===//

#include "kiln/Import/TF/Entries.h"

#include "Checkpoint.h"
#include "Initializers.h"
#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Signature.h"
#include "Saver.h"
#include "kiln/Builder/Initialization.h"
#include "kiln/Builder/Random.h"
#include "kiln/Builder/Variables.h"
#include "kiln/Support/Text.h"

using namespace kiln;
using namespace kiln::tf;
using mlir::func::FuncOp;

namespace {
/// What the entries of a module do with its variables.
struct Accesses {
  explicit Accesses(mlir::ModuleOp module);

  llvm::StringSet<> read, written;
  /// Those that some entry writes before it reads them.
  llvm::StringSet<> overwritten;
};
} // namespace

Accesses::Accesses(mlir::ModuleOp module) {
  for (FuncOp entry : module.getOps<FuncOp>()) {
    llvm::StringSet<> readHere;
    entry.walk([&](Operation *op) {
      if (auto load = dyn_cast<ReadOp>(op); load && !op->use_empty()) {
        read.insert(load.getVariable());
        readHere.insert(load.getVariable());
      } else if (auto store = dyn_cast<WriteOp>(op)) {
        written.insert(store.getVariable());
        if (!readHere.contains(store.getVariable()))
          overwritten.insert(store.getVariable());
      }
    });
  }
}

/// Refuses a variable that would be read as zeros that nobody asked for.
static void checkInitialized(mlir::ModuleOp module, const tf::Model &model,
                             const llvm::StringSet<> &initialized) {
  Accesses accesses(module);
  for (VariableOp variable : module.getOps<VariableOp>()) {
    StringRef name = variable.getName();
    if (!model.findVariable(name) || initialized.contains(name) ||
        !accesses.read.contains(name) || accesses.overwritten.contains(name))
      continue;
    if (const Checkpoint *checkpoint = model.getCheckpoint())
      fail("the variable ", quote(name), " is not in the checkpoint ",
           quote(checkpoint->getPrefix()),
           "; give it a value with --init NODE or --weights");
    fail("the variable ", quote(name), " is read before it has a value; add ",
         model.findNode("init") ? "--init init" : "--init NODE",
         " to run its initializer, or --restore PREFIX to load a checkpoint");
  }
}

void TFImporter::initialize(ArrayRef<std::string> targets,
                            const ImportOptions &options, int64_t seed,
                            bool keepRestored) {
  ImportOptions flags;
  flags.targets.assign(targets);
  flags.noAsserts = options.noAsserts;
  for (const auto &[name, value] : options.constants)
    if (model->findNode(getProducerName(name)))
      flags.constants[name] = value;
  auto module = importTF(*context, *model, flags);
  if (!module)
    fail("in the initializers: ", llvm::toString(module.takeError()));
  FuncOp entry = *(*module)->getOps<FuncOp>().begin();
  if (entry.getNumArguments() != 0)
    fail("an initializer needs the placeholder ",
         quote(getSignature(entry).inputs.front().name),
         "; give it a value with --const");
  checkInitialized(**module, *model, initialized);
  checkFlags(**module);

  setSeed(**module, seed);
  Accesses accesses(**module);
  VariableValues values = getInitialValues(**module);
  if (randomCounter)
    values[kCounterVariable] = *randomCounter;
  runInitializers(*model, entry, values);
  if (values.contains(kCounterVariable))
    randomCounter = values[kCounterVariable];
  for (StringRef name : accesses.written.keys()) {
    const Variable *variable = model->findVariable(name);
    if (!variable || (keepRestored && !variable->checkpointKey.empty()))
      continue;
    model->setValue(*variable, values[name]);
    initialized.insert(name);
  }
}

Expected<TFImporter> TFImporter::create(mlir::MLIRContext &context,
                                        StringRef path,
                                        const ImportOptions &options,
                                        ArrayRef<EntryOptions> entries,
                                        int64_t seed) {
  Expected<std::shared_ptr<tf::Model>> read = readTF(path, options.restore);
  if (!read)
    return read.takeError();
  tf::Model &model = **read;
  TFImporter importer(context, *read);
  importer.entries.assign(entries);
  for (const Variable &variable : model.getVariables())
    if (variable.hasValue())
      importer.initialized.insert(variable.name);
  try {
    bool keepRestored = !options.restore.empty();
    for (const auto &[targets, source] :
         {std::pair(model.getLoadTargets(), "the op to run on loading"),
          std::pair(options.initializers, "--init")})
      for (Initializers pending(model, targets, source); !pending.empty();)
        importer.initialize(pending.takeReady(importer.initialized), options,
                            seed, keepRestored);
    for (const auto &[name, value] : options.weights)
      if (const Variable *variable = model.findVariable(name);
          variable && variable->isCaptured) {
        model.setValue(*variable, value);
        importer.initialized.insert(name);
      }
  } catch (const BuildError &error) {
    return makeError(path + ": " + error.what());
  } catch (const std::bad_alloc &) {
    return makeError(path + ": its initializers do not fit in memory");
  }
  return importer;
}

/// The names that the inputs of `entry` may have.
static llvm::StringSet<> findInputs(const tf::Model &model,
                                    const EntryOptions &entry) {
  llvm::StringSet<> names(llvm::from_range, entry.inputs);
  SmallVector<std::string> roots = entry.outputs;
  llvm::append_range(roots, entry.targets);
  roots.push_back(entry.grad);
  SmallVector<const proto::Node *> needed =
      findAncestors(model, roots, entry.inputs);
  for (const proto::Node *node : needed)
    if (node->op() == "Placeholder" || node->op() == "PlaceholderV2")
      names.insert(node->name());
  if (needed.empty() || !entry.signature.empty())
    if (std::optional<ModelSignature> used =
            model.getSignature(entry.signature))
      for (const ModelSignature::Endpoint &input : used->inputs)
        names.insert(input.key);
  return names;
}

/// Whether the key of a flag names one of `inputs`, or a dimension of one.
static bool concerns(StringRef key, const llvm::StringSet<> &inputs,
                     const ImportOptions &options) {
  auto isInput = [&](StringRef name) {
    return inputs.contains(name) || inputs.contains(name.rsplit('.').first);
  };
  auto isKey = [&](Dim size) { return size.asSymbol() == key; };
  return isInput(key) ||
         llvm::any_of(options.dims,
                      [&](const auto &given) {
                        return isInput(given.first) && isKey(given.second);
                      }) ||
         llvm::any_of(options.shapes, [&](const auto &given) {
           return isInput(given.first) && llvm::any_of(given.second, isKey);
         });
}

Expected<mlir::OwningOpRef<mlir::ModuleOp>>
TFImporter::importEntry(const ImportOptions &options) {
  ImportOptions narrowed = options;
  std::erase_if(narrowed.weights, [&](const auto &given) {
    const Variable *variable = model->findVariable(given.first);
    return variable && variable->isCaptured;
  });
  if (entries.size() < 2)
    return importTF(*context, *model, narrowed);

  llvm::StringSet<> own, all;
  try {
    own = findInputs(*model, options);
    for (const EntryOptions &entry : entries)
      all.insert_range(findInputs(*model, entry).keys());
  } catch (const BuildError &error) {
    return makeError(error.what());
  }
  auto isForOthers = [&](const auto &given) {
    return !concerns(given.first, own, options) &&
           concerns(given.first, all, options);
  };
  std::erase_if(narrowed.dims, isForOthers);
  std::erase_if(narrowed.maxDims, isForOthers);
  std::erase_if(narrowed.shapes, isForOthers);
  std::erase_if(narrowed.constants, isForOthers);
  return importTF(*context, *model, narrowed);
}

Expected<NamedTensors> TFImporter::finish(mlir::ModuleOp module) {
  try {
    checkInitialized(module, *model, initialized);
  } catch (const BuildError &error) {
    return makeError(error.what());
  }
  checkFlags(module);
  if (auto counter = module.lookupSymbol<VariableOp>(kCounterVariable);
      counter && randomCounter)
    counter.setFillAttr(toAttribute(context, *randomCounter));

  Accesses accesses(module);
  auto isConstant = [&](StringRef name) {
    return model->findVariable(name) && !accesses.written.contains(name);
  };
  module.walk([&](ReadOp read) {
    if (!isConstant(read.getVariable()))
      return;
    OpBuilder ops(read);
    read->replaceAllUsesWith(WeightOp::create(
        ops, read.getLoc(), read.getType(), read.getVariable()));
    read.erase();
  });
  NamedTensors values;
  auto markTrainable = [&](Operation *op, StringRef name) {
    const Variable *variable = model->findVariable(name);
    op->setAttr(kTrainableAttr,
                mlir::BoolAttr::get(context, variable && variable->trainable));
  };
  for (VariableOp op :
       llvm::make_early_inc_range(module.getOps<VariableOp>())) {
    if (!model->findVariable(op.getName()))
      continue;
    values[op.getName().str()] = *getWeights(context).find(op.getName());
    markTrainable(op, op.getName());
    if (isConstant(op.getName()))
      op.erase();
  }
  // Only in a frozen graph may a constant have been a parameter.
  if (!values.empty())
    module.walk([&](WeightOp op) { markTrainable(op, op.getKey()); });
  return values;
}
