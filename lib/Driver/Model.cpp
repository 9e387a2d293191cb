//===- Model.cpp - A model, from its file to its code ---------------------===//

#include "kiln/Driver/Model.h"

#include "Entries.h"
#include "GPUProgram.h"
#include "GraphFile.h"
#include "Kiln/Debug/Passes.h"
#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Extern.h"
#include "kiln/Builder/CustomOps.h"
#include "kiln/Codegen/CPU/Translate.h"
#include "kiln/Driver/Reproducer.h"
#include "kiln/Emit/Interface.h"
#include "kiln/Emit/Link.h"
#include "kiln/Emit/Variants.h"
#include "kiln/Import/ONNX/Import.h"
#include "kiln/Import/Outline.h"
#include "kiln/Import/TF/Entries.h"
#include "kiln/Inspect/Figures.h"
#include "kiln/Interpreter/Interpreter.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"
#include "kiln/Target/Variants.h"
#include "kiln/Weights/TensorFiles.h"

#include "mlir/IR/Verifier.h"
#include "llvm/IR/LLVMContext.h"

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

Error Model::writeHeader(const Target &target, StringRef name,
                         OutputFile &file) {
  return file.write([&](raw_ostream &os) {
    kiln::writeHeader(name, getEntries(*module), target, os);
  });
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

Expected<Model::Code> Model::translate(const Target &target, StringRef name,
                                       llvm::LLVMContext &codeContext) {
  SmallVector<Signature, 0> entries = getEntries(*module);
  Expected<SmallVector<VariableSpec, 0>> variables = getVariables(*module);
  if (!variables)
    return variables.takeError();
  inspect::Figures figures;
  if (Error error = schedule(target, figures))
    return error;
  if (binder != Binder::User)
    if (Error error = binder == Binder::Process
                          ? externalCode.load(*module)
                          : externalCode.checkFiles(*module))
      return error;
  std::optional<ProfileRows> rows;
  if (profile)
    rows = assignProfileRows(*module);
  GPUProgram gpu;
  if (target.gpu)
    if (Error error = getDeviceLayout(*module).moveInto(gpu.layout))
      return error;
  if (failed(generateCode(*module, target)))
    return takeDiagnostic();
  DeviceCode kernels;
  if (target.gpu)
    if (Error error =
            takeDeviceCode(*module, *target.gpu, codeContext).moveInto(kernels))
      return error;
  std::unique_ptr<llvm::Module> code =
      translateToLLVM(*module, target, codeContext);
  if (!code)
    return takeDiagnostic();
  // The assembler is about to make a copy of the weights, so keep no other.
  module = nullptr;
  getWeights(&context).retain([](StringRef) { return false; });

  if (target.gpu)
    if (Error error = embedKernels(std::move(kernels), *target.gpu, *code, gpu))
      return error;
  addInterface(*code, name, entries, target, std::move(*variables),
               target.gpu ? &gpu : nullptr, rows);
  figures.embed(*code, name);
  return code;
}

Expected<Model::Code> Model::translateEach(const Target &target, StringRef name,
                                           llvm::LLVMContext &codeContext) {
  // Each translation uses up the module and its weights.
  OwnedModule graph = std::move(module);
  WeightStore weights = getWeights(&context);
  SmallVector<VariantCode, 0> variants;
  for (const Target &variant : getVariants(target)) {
    module = graph->clone();
    getWeights(&context) = weights;
    Expected<Code> code = translate(variant, name, codeContext);
    if (!code)
      return code;
    variants.push_back({variant.tuneCPU, std::move(*code)});
  }
  return joinVariants(name, variants);
}

Error Model::writeCode(const Target &target, StringRef name, CodeFormat format,
                       OutputFile &file) {
  ReproducerScope scope;
  llvm::LLVMContext codeContext;
  Code code;
  if (Error error =
          (isCPUList(target.cpu) ? translateEach(target, name, codeContext)
                                 : translate(target, name, codeContext))
              .moveInto(code))
    return error;
  if (Error error = resolveExternalCalls(
          *code, binder == Binder::Process ? &externalCode.addresses : nullptr))
    return error;
  if (Error error = optimize(*code, target))
    return error;
  return file.write([&](llvm::raw_pwrite_stream &os) {
    kiln::writeCode(*code, target, format, os);
  });
}

Error Model::writePTX(const Target &target, OutputFile &file) {
  ReproducerScope scope;
  if (Error error = lower(target, Stage::Schedule))
    return error;
  if (failed(generateCode(*module, target)))
    return takeDiagnostic();
  llvm::LLVMContext codeContext;
  Expected<DeviceCode> kernels =
      takeDeviceCode(*module, *target.gpu, codeContext);
  if (!kernels)
    return kernels.takeError();
  Expected<std::string> text = generatePTX(*kernels, *target.gpu);
  if (!text)
    return text.takeError();
  return file.write([&](raw_ostream &os) { os << *text; });
}

Error Model::writeLibrary(const Target &target, StringRef name,
                          StringRef path) {
  assert(target.isHostArchitecture() && "the runtime is this machine's");
  Expected<TemporaryFile> draft = TemporaryFile::create();
  if (!draft)
    return draft.takeError();
  OutputFile object(std::move(*draft));
  ArrayRef<std::string> extras;
  if (binder != Binder::Process) {
    binder = Binder::Linker;
    extras = externalCode.files;
  }
  if (Error error = writeCode(target, name, CodeFormat::Object, object))
    return error;
  if (runtime.empty())
    return linkSharedLibrary(object.getDraftPath(), path, "", extras);

  Expected<TemporaryFile> copy = TemporaryFile::create();
  if (!copy)
    return copy.takeError();
  OutputFile archive(std::move(*copy));
  if (Error error = archive.write([&](raw_ostream &os) { os << runtime; }))
    return error;
  return linkSharedLibrary(object.getDraftPath(), path, archive.getDraftPath(),
                           extras);
}

Expected<std::unique_ptr<Library>> Model::compile(const Target &target,
                                                  int threads) {
  Expected<TemporaryFile> file = TemporaryFile::create();
  if (!file)
    return file.takeError();
  binder = Binder::Process;
  if (Error error = writeLibrary(target, "model", file->getPath()))
    return error;
  return Library::open(file->getPath(), "", threads, signature.name);
}
