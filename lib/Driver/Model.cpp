//===- Model.cpp - A model, from its file to lowered IR -------------------===//

#include "kiln/Driver/Model.h"

#include "Entries.h"
#include "GraphFile.h"
#include "Kiln/Debug/Passes.h"
#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Extern.h"
#include "kiln/Builder/CustomOps.h"
#include "kiln/Emit/Interface.h"
#include "kiln/Import/ONNX/Import.h"
#include "kiln/Import/Outline.h"
#include "kiln/Import/TF/Entries.h"
#include "kiln/Inspect/Figures.h"
#include "kiln/Interpreter/Interpreter.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"
#include "kiln/Weights/TensorFiles.h"

#include "mlir/IR/Verifier.h"

using namespace kiln;
using mlir::func::FuncOp;

/// One line that names the node, or else the place in a file of IR.
static std::string describe(const mlir::Diagnostic &diagnostic) {
  std::string text;
  llvm::raw_string_ostream os(text);
  Location location = diagnostic.getLocation();
  if (StringRef node = getNodeName(location); !node.empty())
    os << "node " << quote(node) << ": ";
  else if (auto place = location->findInstanceOf<mlir::FileLineColLoc>())
    os << place.getFilename().getValue() << ':' << place.getLine() << ':'
       << place.getColumn() << ": ";
  os << diagnostic;
  return escapeUnprintable(text);
}

Model::Model() {
  mlir::DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.loadDialect<KilnDialect>();
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler([this](mlir::Diagnostic &reported) {
    // Later errors are mostly echoes of the first.
    if (reported.getSeverity() == mlir::DiagnosticSeverity::Error &&
        diagnostic.empty())
      diagnostic = describe(reported);
  });
}

Error Model::takeDiagnostic() {
  if (diagnostic.empty())
    return makeError(
        "a pass failed and gave no reason, which is a bug in kiln");
  return makeError(std::exchange(diagnostic, {}));
}

Error Model::importTensorFlow(StringRef path, const ModelOptions &options) {
  SmallVector<EntryOptions, 0> entries;
  for (const NamedEntry &entry : options.entries)
    entries.push_back(entry.options);
  Expected<TFImporter> importer = TFImporter::create(
      context, path, options, entries, options.seed.value_or(0));
  if (!importer)
    return importer.takeError();
  auto importEntry = [&](StringRef, const ImportOptions &flags) {
    return importer->importEntry(flags);
  };
  auto finish = [&](mlir::ModuleOp merged) -> Error {
    Expected<NamedTensors> first = importer->finish(merged);
    if (first && options.training)
      tfVariables = std::move(*first);
    return first.takeError();
  };
  return assembleEntries(options, kEntryName.str(), importEntry, finish)
      .moveInto(module);
}

/// Refuses the flags that only a TensorFlow model has a use for.
static Error refuseTFFlags(StringRef path, const ModelOptions &options) {
  StringRef flag = !options.initializers.empty() ? "--init"
                   : !options.restore.empty()    ? "--restore"
                   : options.noAsserts           ? "--no-asserts"
                                                 : "";
  auto note = [&](const EntryOptions &entry) {
    if (!entry.signature.empty() || !entry.targets.empty())
      flag = entry.targets.empty() ? "--signature" : "--run";
  };
  note(options);
  for (const NamedEntry &entry : options.entries)
    note(entry.options);
  if (flag.empty())
    return Error::success();
  return makeError(flag + " is for TensorFlow models, and " + quote(path) +
                   " is not one");
}

static Error readCustomOps(ArrayRef<std::string> paths, build::CustomOps &ops) {
  for (const std::string &path : paths) {
    auto file = readFile(path);
    if (!file)
      return withSubject("--ops:", file.takeError());
    try {
      ops.add((*file)->getBuffer(), path);
    } catch (const build::BuildError &error) {
      return makeError(error.what());
    }
  }
  ops.publish();
  return Error::success();
}

Error Model::import(ModelKind kind, StringRef path,
                    const ModelOptions &options) {
  build::CustomOps customOps(&context);
  if (Error error = readCustomOps(options.ops, customOps))
    return error;
  externalCode.files = options.links;
  if (kind == ModelKind::TensorFlow)
    return importTensorFlow(path, options);
  if (Error error = refuseTFFlags(path, options))
    return error;
  OwnedModule graph;
  SmallVector<std::string> stored = {kEntryName.str()};
  if (kind == ModelKind::Graph) {
    if (Error error = readGraph(context, path, options.weights, [&] {
                        return takeDiagnostic();
                      }).moveInto(graph))
      return error;
    stored = getEntryNames(*graph);
  }
  auto importEntry = [&](StringRef name, const ImportOptions &flags) {
    return graph ? extractEntry(*graph, name, flags)
                 : importONNX(context, path, flags);
  };
  return assembleEntries(options, stored, importEntry).moveInto(module);
}

Expected<std::unique_ptr<Model>> Model::load(StringRef path,
                                             const ModelOptions &options) {
  Expected<ModelKind> kind = identifyModel(path);
  if (!kind)
    return kind.takeError();
  if (*kind == ModelKind::Library)
    return makeError(quote(path) + " is compiled already; give the model that "
                                   "it was made from");

  std::unique_ptr<Model> model(new Model);
  if (Error error = options.calibration.empty()
                        ? model->import(*kind, path, options)
                        : model->importForCalibration(*kind, path, options))
    return error;
  model->diagnostic.clear();
  if (failed(mlir::verify(*model->module)))
    return model->takeDiagnostic();
  for (const auto &[pattern, constraint] : options.places)
    if (Error error = constrain(*model->module, pattern, constraint))
      return error;
  if (options.strictPlacement)
    model->module.get()->setAttr(kStrictAttr,
                                 mlir::UnitAttr::get(&model->context));
  if (Error error = model->applyPrecision(options))
    return error;
  model->signature = getEntries(*model->module).front();
  if (options.checkNumerics)
    model->module.get()->setAttr(kCheckNumericsAttr,
                                 mlir::UnitAttr::get(&model->context));
  model->recompute = options.recompute;
  model->profile = options.profile;
  model->externalWeights = options.externalWeights;
  return model;
}

Expected<Outline> Model::outline(StringRef path, const ModelOptions &options,
                                 bool isRefused) {
  Expected<ModelKind> kind = identifyModel(path);
  if (!kind)
    return kind.takeError();
  ImportOptions flags = options;
  for (const NamedEntry &entry : options.entries) {
    llvm::append_range(flags.outputs, entry.options.outputs);
    llvm::append_range(flags.targets, entry.options.targets);
    if (flags.signature.empty())
      flags.signature = entry.options.signature;
  }
  if (options.training && !options.training->tensor.empty())
    flags.outputs.push_back(options.training->tensor);
  Model empty;
  build::CustomOps customOps(&empty.context);
  if (Error error = readCustomOps(options.ops, customOps))
    return error;
  if (*kind == ModelKind::ONNX)
    return outlineONNX(empty.context, path, flags, isRefused);
  if (*kind == ModelKind::TensorFlow)
    return outlineTF(empty.context, path, flags);
  Outline outline;
  outline.format = "kiln IR";
  return outline;
}

Signature Model::getSignature(StringRef name) {
  return kiln::getSignature(module->lookupSymbol<FuncOp>(name));
}

bool Model::isWritten(StringRef variable) {
  bool found = false;
  module->walk([&](WriteOp op) { found |= op.getVariable() == variable; });
  return found;
}

Expected<std::unique_ptr<Model>>
Model::create(function_ref<void(mlir::ModuleOp)> populate, bool recompute) {
  std::unique_ptr<Model> model(new Model);
  model->module =
      mlir::ModuleOp::create(mlir::UnknownLoc::get(&model->context));
  populate(*model->module);
  if (failed(mlir::verify(*model->module)))
    return model->takeDiagnostic();
  model->signature = getEntries(*model->module).front();
  model->recompute = recompute;
  return model;
}

Expected<FuncOp> Model::prepareEntry() {
  if (failed(prepareGraph(*module, recompute)))
    return takeDiagnostic();
  return module->lookupSymbol<FuncOp>(signature.name);
}

Error Model::modify(function_ref<void(mlir::ModuleOp)> change) {
  change(*module);
  if (failed(mlir::verify(*module)))
    return takeDiagnostic();
  signature = getEntries(*module).front();
  return Error::success();
}

Expected<SmallVector<Tensor, 0>> Model::interpret(ArrayRef<Tensor> inputs) {
  if (!values) {
    if (failed(prepareGraph(*module, recompute)) ||
        failed(narrowForInterpreter(*module)))
      return takeDiagnostic();
    if (Error error = externalCode.load(*module))
      return error;
    getExternAddresses(&context) = externalCode.addresses;
    values = getInitialValues(*module);
  }
  return kiln::interpret(module->lookupSymbol<FuncOp>(signature.name), inputs,
                         *values);
}

Error Model::writeWeights(OutputFile &file) {
  NamedTensors weights;
  for (const auto &[key, type] : getStoredTypes(*module))
    weights[key] = *getWeights(&context).find(key);
  for (const auto &[key, value] : weights)
    if (!isSafetensorsKey(key))
      return makeError("a safetensors file cannot hold a weight called " +
                       quote(key) + "; rename it in the model");
  return file.write([&](raw_ostream &os) { writeSafetensors(weights, os); });
}

Error Model::lower(const Target &target, Stage stage) {
  if (failed(runPipeline(*module, target, stage, recompute, profile)))
    return takeDiagnostic();
  return Error::success();
}

Error Model::schedule(const Target &target, inspect::Figures &figures) {
  figures.addImported(*module);
  if (Error error = lower(target, Stage::Differentiated))
    return error;
  figures.addDifferentiated(*module);
  if (Error error = lower(target, Stage::Schedule))
    return error;
  figures.addScheduled(*module);
  return Error::success();
}

Error Model::writeIR(const Target &target, Stage stage, bool kernels,
                     OutputFile &file) {
  if (stage != Stage::Graph)
    if (Error error = lower(target, stage))
      return error;
  markStage(*module, stage);
  if (!kernels)
    for (FuncOp function : module->getOps<FuncOp>())
      if (function.isPrivate() && !function.isExternal())
        function.eraseBody();

  // Locations hold the nodes' names. Inside kernels they would be clutter.
  mlir::OpPrintingFlags flags;
  flags.enableDebugInfo(stage < Stage::Schedule).useLocalScope();
  return file.write([&](raw_ostream &os) {
    module->print(os, flags);
    os << '\n';
  });
}
