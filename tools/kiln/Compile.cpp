//===- Compile.cpp - kiln compile -----------------------------------------===//

#include "Commands.h"
#include "ModelFlags.h"
#include "Options.h"
#include "SourceFiles.h"
#include "kiln/Driver/Model.h"
#include "kiln/Emit/Interface.h"
#include "kiln/Emit/WeightsFile.h"
#include "kiln/Support/ReadLog.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Path.h"

using namespace kiln;

namespace {
/// What is written. Those from LLVM on have C symbols.
enum class Product : uint8_t {
  Graph,
  Optimized,
  Schedule,
  Linalg,
  PTX,
  LLVM,
  Assembly,
  Object,
  Library
};
} // namespace

static Expected<Product> getStageProduct(StringRef stage,
                                         const Target &target) {
  auto product = llvm::StringSwitch<std::optional<Product>>(stage)
                     .Case("graph", Product::Graph)
                     .Case("optimized", Product::Optimized)
                     .Case("schedule", Product::Schedule)
                     .Case("linalg", Product::Linalg)
                     .Case("llvm", Product::LLVM)
                     .Case("asm", Product::Assembly)
                     .Case("ptx", Product::PTX)
                     .Default(std::nullopt);
  if (product == Product::PTX && !target.gpu)
    return makeError("--emit ptx needs --target cuda");
  if (product)
    return *product;
  return badValue(Flag::Emit, stage,
                  "unknown stage; choose graph, optimized, schedule, linalg, "
                  "llvm, asm or ptx");
}

static Expected<Product> getProduct(const CommandLine &line,
                                    const Target &target, bool isStream) {
  StringRef path = line.get(Flag::OutputFile);
  bool isObject = path.ends_with(".o"), isLibrary = path.ends_with(".so");
  if (line.has(Flag::Emit)) {
    if (isObject || isLibrary)
      return badValue(Flag::OutputFile, path,
                      "--emit writes text, so give the file another extension");
    return getStageProduct(line.get(Flag::Emit), target);
  }
  if (!line.has(Flag::OutputFile))
    return makeError(
        "say what to write: -o NAME.o, -o NAME.so or --emit STAGE");
  if (isLibrary && !target.isHostArchitecture())
    return makeError(
        "an .so includes the runtime, which kiln has only for this "
        "machine; for --triple " +
        line.get(Flag::Triple) +
        ", write an .o and link it with a runtime built for that "
        "architecture");
  if (!isObject && !isLibrary && !isStream)
    return badValue(Flag::OutputFile, path,
                    "the name must end in .o or .so, unless --emit is given");
  // Calibration runs the model, and so its C functions.
  if (!isLibrary && line.has(Flag::Link) && !line.has(Flag::Calibrate))
    return makeError("--link is for an .so; an .o leaves its C functions to "
                     "your linker, so give the file to that");
  return isLibrary ? Product::Library : Product::Object;
}

/// The header or weights that go beside `path`, or "".
static std::string getCompanionPath(Product product, StringRef path) {
  if (product == Product::Graph)
    return getWeightsPath(path);
  if (product < Product::Object)
    return "";
  llvm::SmallString<128> header(path);
  llvm::sys::path::replace_extension(header, "h");
  return header.str().str();
}

static Expected<std::unique_ptr<Model>> loadModel(const CommandLine &line) {
  Expected<ModelOptions> options = getCompileOptions(line);
  if (!options)
    return options.takeError();
  return Model::load(line.getModel(), *options);
}

static Error writeProduct(Model &model, Product product, const Target &target,
                          StringRef name, OutputFile &file,
                          WeightsFile &weights) {
  WeightsFile unwritten;
  switch (product) {
  case Product::Graph:
    return model.writeIR(target, Stage::Graph, /*kernels=*/true, file);
  case Product::Optimized:
    return model.writeIR(target, Stage::Optimized, /*kernels=*/true, file);
  case Product::Schedule:
  case Product::Linalg:
    return model.writeIR(target, Stage::Schedule, product == Product::Linalg,
                         file);
  case Product::PTX:
    return model.writePTX(target, file);
  case Product::LLVM:
    return model.writeCode(target, name, CodeFormat::LLVM, file, unwritten);
  case Product::Assembly:
    return model.writeCode(target, name, CodeFormat::Assembly, file, unwritten);
  case Product::Object:
    return model.writeCode(target, name, CodeFormat::Object, file, weights);
  case Product::Library:
    return model.writeLibrary(target, name, file.getDraftPath(), weights);
  }
  llvm_unreachable("unknown product");
}

static Error writeDepfile(const ReadLog &log, const CommandLine &line,
                          OutputFile &file) {
  Expected<std::string> rule = log.getRule(line.get(Flag::OutputFile));
  if (!rule)
    return rule.takeError();
  return file.write([&](raw_ostream &os) { os << *rule; });
}

Error kiln::compileCommand(const CommandLine &line) {
  ReadLog log;
  Expected<Target> target = getTarget(line);
  if (!target)
    return target.takeError();
  OutputFiles files;
  StringRef path =
      line.has(Flag::OutputFile) ? line.get(Flag::OutputFile) : "-";
  Expected<OutputFile &> file = addOutput(files, line, Flag::OutputFile, path);
  if (!file)
    return file.takeError();
  Expected<Product> product = getProduct(line, *target, file->isStream());
  if (!product)
    return product.takeError();
  OutputFile *depfile = nullptr;
  if (line.has(Flag::Depfile)) {
    if (file->isStream())
      return makeError("--depfile needs -o FILE, the target of its rule");
    Expected<OutputFile &> added =
        addOutput(files, line, Flag::Depfile, line.get(Flag::Depfile));
    if (!added)
      return added.takeError();
    depfile = &*added;
  }

  std::string name =
      line.has(Flag::Name)
          ? line.get(Flag::Name).str()
          : getDefaultModelName(file->isStream() ? line.getModel().rtrim('/')
                                                 : path);
  if (line.has(Flag::Name) || *product >= Product::LLVM)
    if (Error error = checkModelName(name))
      return error;

  Expected<std::unique_ptr<Model>> model = loadModel(line);
  if (!model)
    return model.takeError();
  if (std::string beside = getCompanionPath(*product, path);
      !beside.empty() && !file->isStream()) {
    Expected<OutputFile &> companion =
        addOutput(files, line, Flag::OutputFile, beside);
    if (!companion)
      return companion.takeError();
    if (Error error = *product == Product::Graph
                          ? (*model)->writeWeights(*companion)
                          : (*model)->writeHeader(*target, name, *companion))
      return error;
  }
  WeightsFile weights(files, *file, path);
  if (Error error =
          writeProduct(**model, *product, *target, name, *file, weights))
    return error;
  if (depfile)
    if (Error error = writeDepfile(log, line, *depfile))
      return error;
  // This ends MLIR's threads, which could take a signal during the commit.
  model->reset();
  return files.commit();
}
