//===- Model.cpp - A model, from its file to its code ---------------------===//

#include "kiln/Driver/Model.h"

#include "Entries.h"
#include "GraphFile.h"
#include "Kiln/IR/Constants.h"
#include "kiln/Codegen/CPU/Translate.h"
#include "kiln/Emit/Interface.h"
#include "kiln/Emit/Link.h"
#include "kiln/Import/ONNX/Import.h"
#include "kiln/Interpreter/Interpreter.h"
#include "kiln/Support/Text.h"
#include "kiln/Weights/TensorFiles.h"

#include "mlir/IR/Verifier.h"
#include "llvm/BinaryFormat/Magic.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace kiln;
using mlir::func::FuncOp;
namespace fs = llvm::sys::fs;

Expected<ModelKind> kiln::identifyModel(StringRef path) {
  fs::file_status status;
  if (std::error_code code = fs::status(path, status))
    return makeError("cannot read " + quote(path) + ": " + code.message());
  std::string extension = llvm::sys::path::extension(path).lower();
  if (extension == ".pb" || extension == ".pbtxt" ||
      fs::exists(path + "/saved_model.pb"))
    return makeError(quote(path) + " is named as a TensorFlow model, and those "
                                   "are not supported yet; export it to ONNX");
  if (fs::is_directory(status))
    return makeError(quote(path) + " is a folder; give the .onnx file itself");
  if (extension == ".mlir")
    return ModelKind::Graph;
  if (llvm::is_contained({".npy", ".npz", ".safetensors", ".pt", ".pth", ".h5",
                          ".keras", ".tflite", ".h"},
                         extension))
    return makeError(quote(path) + " is not a model that kiln reads; give an "
                                   ".onnx file, or kiln IR in an .mlir file");

  // Reading the start of a pipe would take it from the importer.
  llvm::file_magic magic = llvm::file_magic::unknown;
  if (fs::is_regular_file(status))
    std::ignore = llvm::identify_magic(path, magic);
  if (magic == llvm::file_magic::elf_relocatable)
    return makeError(quote(path) +
                     " is an object file, which kiln cannot "
                     "load; give the model, or compile it to .so");
  if (extension == ".so" || magic == llvm::file_magic::elf_shared_object)
    return ModelKind::Library;
  return ModelKind::ONNX;
}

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

Error Model::import(ModelKind kind, StringRef path,
                    const ModelOptions &options) {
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
  if (Error error =
          assembleEntries(options, stored, importEntry).moveInto(module))
    return error;
  diagnostic.clear();
  return failed(mlir::verify(*module)) ? takeDiagnostic() : Error::success();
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
  if (Error error = model->import(*kind, path, options))
    return error;
  model->signature = getEntries(*model->module).front();
  model->recompute = options.recompute;
  return model;
}

Signature Model::getSignature(StringRef name) {
  return kiln::getSignature(module->lookupSymbol<FuncOp>(name));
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

Expected<SmallVector<Tensor, 0>> Model::interpret(ArrayRef<Tensor> inputs) {
  if (!values) {
    if (failed(prepareGraph(*module, recompute)))
      return takeDiagnostic();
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
  if (failed(runPipeline(*module, target, stage, recompute)))
    return takeDiagnostic();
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

Error Model::writeCode(const Target &target, StringRef name, CodeFormat format,
                       OutputFile &file) {
  SmallVector<Signature, 0> entries = getEntries(*module);
  Expected<SmallVector<VariableSpec, 0>> variables = getVariables(*module);
  if (!variables)
    return variables.takeError();
  if (Error error = lower(target, Stage::LLVM))
    return error;
  llvm::LLVMContext codeContext;
  std::unique_ptr<llvm::Module> code =
      translateToLLVM(*module, target, codeContext);
  if (!code)
    return takeDiagnostic();
  // The assembler is about to make a copy of the weights, so keep no other.
  module = nullptr;
  getWeights(&context).retain([](StringRef) { return false; });

  addInterface(*code, name, entries, target, std::move(*variables));
  if (Error error = optimize(*code, target))
    return error;
  return file.write([&](llvm::raw_pwrite_stream &os) {
    kiln::writeCode(*code, target, format, os);
  });
}

Error Model::writeLibrary(const Target &target, StringRef name,
                          StringRef path) {
  assert(target.isHostArchitecture() && "the runtime is this machine's");
  Expected<TemporaryFile> draft = TemporaryFile::create();
  if (!draft)
    return draft.takeError();
  OutputFile object(std::move(*draft));
  if (Error error = writeCode(target, name, CodeFormat::Object, object))
    return error;
  if (runtime.empty())
    return linkSharedLibrary(object.getDraftPath(), path);

  Expected<TemporaryFile> copy = TemporaryFile::create();
  if (!copy)
    return copy.takeError();
  OutputFile archive(std::move(*copy));
  if (Error error = archive.write([&](raw_ostream &os) { os << runtime; }))
    return error;
  return linkSharedLibrary(object.getDraftPath(), path, archive.getDraftPath());
}

Expected<std::unique_ptr<Library>> Model::compile(const Target &target,
                                                  int threads) {
  Expected<TemporaryFile> file = TemporaryFile::create();
  if (!file)
    return file.takeError();
  if (Error error = writeLibrary(target, "model", file->getPath()))
    return error;
  return Library::open(file->getPath(), "", threads, signature.name);
}
