//===- GraphFile.cpp - kiln IR as a model file ----------------------------===//

#include "GraphFile.h"

#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Signature.h"
#include "Kiln/IR/Symbols.h"
#include "kiln/Driver/Model.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"
#include "kiln/Weights/TensorFiles.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Path.h"

using namespace kiln;
using mlir::ModuleOp;
using mlir::func::FuncOp;

/// Raise this with any change that an earlier release could not read, and keep
/// reading the earlier versions.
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
  if (stage == Stage::Graph)
    module->setAttr(kVersionAttr, builder.getI64IntegerAttr(kGraphVersion));
  else
    module->setAttr(kLoweredAttr, builder.getUnitAttr());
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

/// Leaves the entry alone in the module, under its standard name.
static Expected<FuncOp> isolateEntry(ModuleOp module) {
  SmallVector<FuncOp> entries;
  for (FuncOp function : module.getOps<FuncOp>())
    if (function.isPublic())
      entries.push_back(function);
  if (entries.size() != 1)
    return makeError("has " + Twine(entries.size()) +
                     " public functions, and a model needs exactly one");
  for (Operation &op : llvm::make_early_inc_range(*module.getBody())) {
    if (&op == entries[0] || isa<VariableOp>(op))
      continue;
    if (!isa<FuncOp>(op))
      return makeError("has " + quote(op.getName().getStringRef()) +
                       " outside a function");
    op.erase();
  }
  entries[0].setName(kEntryName);
  return entries[0];
}

static LogicalResult verifySignature(FuncOp entry) {
  for (mlir::Type type : llvm::concat<const mlir::Type>(
           entry.getArgumentTypes(), entry.getResultTypes()))
    if (!isa<TensorType>(type))
      return entry.emitError(
                 "the entry takes and gives only !kiln.tensor, not ")
             << type;
  if (!entry.getBody().hasOneBlock() || entry.getNumResults() == 0)
    return entry.emitError("the entry needs one block and at least one result");

  llvm::StringSet<> names;
  for (const TensorSpec &input : getSignature(entry).inputs) {
    if (!names.insert(input.name).second)
      return entry.emitError("two inputs are called ") << quote(input.name);
    for (Dim size : input.shape)
      if (!size.isConstant() && !size.asSymbol())
        return entry.emitError("input ")
               << quote(input.name) << " has the size " << size.str()
               << ", but an input's sizes are numbers or plain symbols";
  }
  return success();
}

static LogicalResult verifyOps(FuncOp entry) {
  mlir::WalkResult result = entry.getBody().walk([](Operation *op) {
    if (isa<mlir::func::ReturnOp>(op) ||
        (llvm::isa_and_present<KilnDialect>(op->getDialect()) &&
         !isa<PackOp, UnpackOp, FusionOp>(op)))
      return mlir::WalkResult::advance();
    return mlir::WalkResult(
        op->emitOpError("cannot be part of a model's graph"));
  });
  return result.wasInterrupted() ? failure() : verifySymbolScopes(entry);
}

/// Stores the weights that the module names, from the file beside the graph.
static Error loadWeights(FuncOp entry, StringRef graphPath,
                         const NamedTensors &replacements) {
  std::string path = getWeightsPath(graphPath);
  std::optional<NamedTensors> stored;
  SmallVector<std::string> keys;
  entry->getParentOp()->walk([&](Operation *op) {
    if (auto weight = dyn_cast<WeightOp>(op))
      keys.push_back(weight.getKey().str());
    else if (auto variable = dyn_cast<VariableOp>(op);
             variable && !variable.getFillAttr())
      keys.push_back(variable.getName().str());
  });
  for (const std::string &key : keys) {
    if (replacements.contains(key))
      continue;
    if (!stored)
      if (Error error = readSafetensors(path).moveInto(stored))
        return withSubject("the weights of " + quote(graphPath) +
                               " belong beside it, but",
                           std::move(error));
    if (!stored->contains(key))
      return makeError(quote(path) + " lacks the weight " + quote(key) +
                       ", which " + quote(graphPath) + " needs");
    getWeights(entry.getContext()).set(key, stored->at(key));
  }
  return Error::success();
}

Expected<mlir::OwningOpRef<ModuleOp>>
kiln::importGraph(MLIRContext &context, StringRef path,
                  const ImportOptions &options,
                  function_ref<Error()> takeDiagnostic) {
  auto file = readFile(path);
  if (!file)
    return file.takeError();
  // The parser reads up to a terminator, which a mapped file lacks.
  std::string text = (*file)->getBuffer().str();
  mlir::OwningOpRef<ModuleOp> module =
      mlir::parseSourceString<ModuleOp>(text, &context, path);
  if (Error error = module ? checkMarks(*module) : checkVersionInText(text))
    return withSubject(quote(path), std::move(error));
  if (!module)
    return takeDiagnostic();

  Expected<FuncOp> entry = isolateEntry(*module);
  if (!entry)
    return withSubject(quote(path), entry.takeError());
  if (failed(verifySignature(*entry)) || failed(verifyOps(*entry)))
    return takeDiagnostic();
  if (Error error = loadWeights(*entry, path, options.weights))
    return error;
  if (Error error = applyOptions(*entry, options))
    return error;
  if (failed(mlir::verify(*module)))
    return takeDiagnostic();
  return module;
}
