//===- GraphFile.cpp - kiln IR as a model file ----------------------------===//

#include "GraphFile.h"

#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Signature.h"
#include "Kiln/IR/Symbols.h"
#include "Kiln/IR/Winograd.h"
#include "Kiln/Precision/Request.h"
#include "kiln/Builder/Initialization.h"
#include "kiln/Builder/ParseIR.h"
#include "kiln/Driver/Arguments.h"
#include "kiln/Driver/Model.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/ModelFolder.h"
#include "kiln/Support/Text.h"
#include "kiln/Weights/TensorFiles.h"

#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Path.h"

using namespace kiln;
using mlir::ModuleOp;
using mlir::func::FuncOp;

/// Raise this when the same text comes to mean something else, and keep reading
/// the earlier versions. A new op needs none: earlier releases refuse it by
/// name.
static constexpr int64_t kGraphVersion = 1;
static constexpr llvm::StringLiteral kVersionAttr = "kiln.version";
static constexpr llvm::StringLiteral kLoweredAttr = "kiln.lowered";

std::string kiln::getWeightsPath(StringRef graphPath) {
  llvm::SmallString<128> path(graphPath);
  llvm::sys::path::replace_extension(path, "safetensors");
  return path.str().str();
}

void kiln::markStage(ModuleOp module, Stage stage) {
  mlir::Builder builder(module);
  if (stage != Stage::Graph)
    return module->setAttr(kLoweredAttr, builder.getUnitAttr());
  module->setAttr(kVersionAttr, builder.getI64IntegerAttr(kGraphVersion));
  // Whoever compiles the graph chooses its precision.
  module->removeAttr(kPrecisionAttr);
  module->removeAttr(kKeepF32Attr);
}

static Error checkVersion(int64_t version) {
  if (version > kGraphVersion)
    return makeError("has format version " + Twine(version) +
                     ", and this kiln reads up to version " +
                     Twine(kGraphVersion) + "; upgrade kiln");
  if (version < 1)
    return makeError("has a " + kVersionAttr + " that is no version number");
  return Error::success();
}

/// A newer file may not parse, and its version is then the error to give.
static Error checkVersionInText(StringRef text) {
  StringRef value = text.split(kVersionAttr).second.ltrim(" =");
  int64_t version = 0;
  return value.consumeInteger(10, version) ? Error::success()
                                           : checkVersion(version);
}

/// Takes off what `markStage` put on. A file with no version is hand-written.
static Error checkMarks(ModuleOp module) {
  if (module->hasAttr(kLoweredAttr))
    return makeError("is a stage after import, which is only for reading; "
                     "write a model with --emit graph");
  mlir::Attribute mark = module->removeAttr(kVersionAttr);
  if (!mark)
    return Error::success();
  auto version = dyn_cast<mlir::IntegerAttr>(mark);
  return checkVersion(version ? version.getValue().trySExtValue().value_or(0)
                              : 0);
}

/// Leaves only the entries and the variables.
static Error dropPrivateFunctions(ModuleOp module) {
  for (Operation &op : llvm::make_early_inc_range(*module.getBody())) {
    if (!isa<FuncOp, VariableOp>(op))
      return makeError("has " + quote(op.getName().getStringRef()) +
                       " outside a function");
    if (auto function = dyn_cast<FuncOp>(op); function && !function.isPublic())
      op.erase();
  }
  if (module.getOps<FuncOp>().empty())
    return makeError("has 0 public functions, and a model needs at least one");
  return Error::success();
}

static LogicalResult verifySignature(FuncOp entry) {
  for (mlir::Type type : llvm::concat<const mlir::Type>(
           entry.getArgumentTypes(), entry.getResultTypes()))
    if (!isa<TensorType>(type))
      return entry.emitError(
                 "the entry takes and gives only !kiln.tensor, not ")
             << type;
  bool writes =
      entry.walk([](WriteOp) { return mlir::WalkResult::interrupt(); })
          .wasInterrupted();
  if (!entry.getBody().hasOneBlock() || (entry.getNumResults() == 0 && !writes))
    return entry.emitError("the entry needs one block and at least one result, "
                           "or a write to a variable");

  llvm::StringSet<> names;
  SmallVector<StringRef> symbols;
  for (const TensorSpec &input : getSignature(entry).inputs) {
    if (!names.insert(input.name).second)
      return entry.emitError("two inputs are called ") << quote(input.name);
    for (Dim size : input.shape) {
      size_t known = symbols.size();
      size.collectSymbols(symbols);
      if (symbols.size() > known && !size.asSymbol())
        return entry.emitError("input ")
               << quote(input.name) << " has the size " << size.str()
               << ", but an input's sizes are numbers or plain symbols, or "
                  "formulas in earlier ones";
    }
  }
  return success();
}

static LogicalResult verifyOps(FuncOp entry) {
  mlir::WalkResult result = entry.getBody().walk([](Operation *op) {
    if (isa<mlir::func::ReturnOp>(op) ||
        (llvm::isa_and_present<KilnDialect>(op->getDialect()) &&
         !isa<PackOp, UnpackOp, FusionOp, WinogradInputOp, WinogradOutputOp>(
             op)))
      return mlir::WalkResult::advance();
    return mlir::WalkResult(
        op->emitOpError("cannot be part of a model's graph"));
  });
  return result.wasInterrupted() ? failure() : verifySymbolScopes(entry);
}

std::map<std::string, TensorType> kiln::getStoredTypes(ModuleOp module) {
  std::map<std::string, TensorType> types;
  module.walk([&](WeightOp op) { types[op.getKey().str()] = op.getType(); });
  for (VariableOp op : module.getOps<VariableOp>())
    if (!op.getFillAttr())
      types[op.getName().str()] = op.getType();
  return types;
}

/// Stores the weights that the module names, from the file beside the graph.
static Error loadWeights(ModuleOp module, StringRef graphPath,
                         const NamedTensors &replacements) {
  std::string path = getWeightsPath(graphPath);
  std::optional<NamedTensors> stored;
  auto read = [&] {
    Error error = checkInModelFolder(graphPath, path);
    return error ? std::move(error) : readSafetensors(path).moveInto(stored);
  };
  for (const auto &[key, type] : getStoredTypes(module)) {
    if (replacements.contains(key))
      continue;
    if (!stored)
      if (Error error = read())
        return withSubject("the weights of " + quote(graphPath) +
                               " belong beside it, but",
                           std::move(error));
    if (!stored->contains(key))
      return makeError(quote(path) + " lacks the weight " + quote(key) +
                       ", which " + quote(graphPath) + " needs");
    getWeights(module.getContext()).set(key, stored->at(key));
  }
  for (const auto &[name, value] : replacements)
    build::startInitialized(module, name);
  return replaceWeights(module, replacements);
}

Expected<mlir::OwningOpRef<ModuleOp>>
kiln::readGraph(MLIRContext &context, StringRef path,
                const NamedTensors &replacements,
                function_ref<Error()> takeDiagnostic) {
  auto file = readFile(path);
  if (!file)
    return file.takeError();
  StringRef text = (*file)->getBuffer();
  mlir::OwningOpRef<ModuleOp> module = build::parseIR(&context, text, path);
  if (module && failed(mlir::verify(*module)))
    module = nullptr;
  if (Error error = module ? checkMarks(*module) : checkVersionInText(text))
    return withSubject(quote(path), std::move(error));
  if (!module)
    return takeDiagnostic();

  if (Error error = dropPrivateFunctions(*module))
    return withSubject(quote(path), std::move(error));
  for (FuncOp entry : module->getOps<FuncOp>())
    if (failed(verifySignature(entry)) || failed(verifyOps(entry)))
      return takeDiagnostic();
  if (Error error = loadWeights(*module, path, replacements))
    return error;
  if (failed(mlir::verify(*module)))
    return takeDiagnostic();
  return module;
}

SmallVector<std::string> kiln::getEntryNames(ModuleOp graph) {
  SmallVector<std::string> names;
  for (FuncOp entry : graph.getOps<FuncOp>())
    names.push_back(entry.getName().str());
  return names;
}

/// Whether a key of `--dim` or `--max-dim` means something to `entry`.
static bool hasDim(FuncOp entry, const ImportOptions &options, StringRef key) {
  Signature signature = getSignature(entry);
  auto has = [&](StringRef name) {
    return !llvm::errorToBool(findDim(signature, name, "").takeError());
  };
  return has(key) || llvm::any_of(options.dims, [&](const auto &given) {
           return given.second.asSymbol() == key && has(given.first);
         });
}

/// The flags, less those for what only the other entries of `graph` have.
static ImportOptions narrowOptions(ModuleOp graph, FuncOp entry,
                                   const ImportOptions &options) {
  auto isForOthers = [&](auto has) {
    return !has(entry) && llvm::any_of(graph.getOps<FuncOp>(), has);
  };
  auto isOthersDim = [&](const auto &given) {
    return isForOthers(
        [&](FuncOp other) { return hasDim(other, options, given.first); });
  };
  ImportOptions narrowed = options;
  std::erase_if(narrowed.dims, isOthersDim);
  std::erase_if(narrowed.maxDims, isOthersDim);
  std::erase_if(narrowed.constants, [&](const auto &given) {
    return isForOthers([&](FuncOp other) {
      return !llvm::errorToBool(
          findTensor(getSignature(other).inputs, given.first, "").takeError());
    });
  });
  return narrowed;
}

Expected<mlir::OwningOpRef<ModuleOp>>
kiln::extractEntry(ModuleOp graph, StringRef name,
                   const ImportOptions &options) {
  auto entries = graph.getOps<FuncOp>();
  FuncOp source = llvm::hasSingleElement(entries)
                      ? *entries.begin()
                      : graph.lookupSymbol<FuncOp>(name);
  if (!source)
    return makeError("the model has no entry " + quote(name) +
                     "; its entries are " + quoteAll(getEntryNames(graph)));
  mlir::OwningOpRef<ModuleOp> module = ModuleOp::create(graph.getLoc());
  for (VariableOp variable : graph.getOps<VariableOp>())
    module->push_back(variable.clone());
  FuncOp entry = source.clone();
  module->push_back(entry);
  if (Error error = applyOptions(entry, narrowOptions(graph, source, options)))
    return error;
  return module;
}
