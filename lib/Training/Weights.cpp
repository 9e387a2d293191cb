//===- Weights.cpp - Which weights change ---------------------------------===//

#include "kiln/Training/Weights.h"

#include "Kiln/IR/Constants.h"
#include "Parameters.h"
#include "kiln/Builder/Variables.h"
#include "kiln/Support/Pattern.h"

#include "mlir/IR/SymbolTable.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace kiln;
using namespace kiln::build;

/// The weights that have the model's own names, by those.
using Weights = llvm::MapVector<StringRef, Weight>;

/// Whether the store made up `key`, for what the model has as a constant.
static bool isDerived(StringRef key) {
  return key.consume_front("constant#") && llvm::all_of(key, llvm::isDigit);
}

static Weights collectWeights(mlir::ModuleOp module) {
  Weights weights;
  module.walk([&](Operation *op) {
    auto noteTrainable = [&](Weight &weight) {
      if (auto mark = op->getAttrOfType<mlir::BoolAttr>(kTrainableAttr))
        weight.isTrainable = mark.getValue();
    };
    if (auto variable = dyn_cast<VariableOp>(op)) {
      if (!variable.getInternal()) {
        weights[variable.getName()].type = variable.getType();
        weights[variable.getName()].isVariable = true;
        noteTrainable(weights[variable.getName()]);
      }
    } else if (auto constant = dyn_cast<WeightOp>(op);
               constant && !isDerived(constant.getKey())) {
      Weight &weight = weights[constant.getKey()];
      weight.type = constant.getType();
      weight.values.push_back(constant);
      weight.isBaked |= op->hasAttr(kBakedAttr);
      noteTrainable(weight);
    }
  });
  module.walk([&](ReadOp op) {
    if (auto *found = weights.find(op.getVariable()); found != weights.end())
      found->second.values.push_back(op);
  });
  return weights;
}

static SmallVector<StringRef> match(const Weights &weights, StringRef flag,
                                    StringRef pattern) {
  auto matches = matchNames(
      pattern, llvm::to_vector_of<StringRef>(llvm::make_first_range(weights)));
  if (!matches)
    fail(flag, " '", pattern, "': ", llvm::toString(matches.takeError()));
  if (!matches->empty())
    return *matches;
  SmallVector<std::string> floats;
  for (const auto &[name, weight] : weights)
    if (isFloat(weight.type.getDType()))
      floats.push_back(name.str());
  fail(flag, " '", pattern, "' matches none of the weights in use",
       floats.empty() ? "" : ", which are " + listNames(floats));
}

/// Says why a weight is passed over, or "". It is told whether the user has
/// named that very weight.
using Objection = function_ref<StringRef(StringRef name, bool isNamed)>;

/// What the patterns match, less what is objected to. Each must leave some.
static llvm::DenseSet<StringRef> select(const Weights &weights, StringRef flag,
                                        ArrayRef<std::string> patterns,
                                        Objection object) {
  llvm::DenseSet<StringRef> chosen;
  for (const std::string &pattern : patterns) {
    SmallVector<StringRef> matches = match(weights, flag, pattern);
    StringRef first = matches.front();
    llvm::erase_if(matches, [&](StringRef name) {
      return !object(name, name == pattern).empty();
    });
    if (matches.empty() && !object(first, true).empty())
      fail(flag, " '", pattern, "': '", first, "' ", object(first, true));
    if (matches.empty())
      fail(flag, " '", pattern, "' matches only weights that a pattern passes ",
           "over: '", first, "' ", object(first, false),
           "; give its whole name to choose it anyway");
    chosen.insert_range(matches);
  }
  return chosen;
}

static constexpr StringRef
    kIsBaked = "is fixed at compile time, by --const or since it decides a "
               "shape",
    kIsNoFloat = "is not floating-point";

SmallVector<std::string> build::chooseMutable(mlir::ModuleOp module,
                                              ArrayRef<std::string> patterns) {
  Weights weights = collectWeights(module);
  llvm::DenseSet<StringRef> chosen =
      select(weights, "--mutable", patterns,
             [&](StringRef name, bool isNamed) -> StringRef {
               if (weights[name].isBaked)
                 return kIsBaked;
               return isNamed || isFloat(weights[name].type.getDType())
                          ? StringRef()
                          : kIsNoFloat;
             });
  SmallVector<std::string> keys;
  for (StringRef name : llvm::make_first_range(weights))
    if (chosen.contains(name))
      keys.push_back(name.str());
  return keys;
}

SmallVector<std::string>
build::chooseTrainable(mlir::func::FuncOp entry,
                       const TrainingOptions &options) {
  Weights weights = collectWeights(entry->getParentOfType<mlir::ModuleOp>());
  llvm::DenseSet<StringRef> written;
  entry.walk([&](WriteOp op) { written.insert(op.getVariable()); });
  auto object = [&](StringRef name, bool isNamed) -> StringRef {
    const Weight &weight = weights[name];
    if (!isFloat(weight.type.getDType()))
      return kIsNoFloat;
    if (weight.isBaked)
      return kIsBaked;
    if (written.contains(name))
      return "is state that the model itself updates";
    return isNamed ? "" : explainWhyNoParameter(name, weight);
  };

  llvm::DenseSet<StringRef> chosen =
      select(weights, "--trainable", options.trainable, object);
  if (options.trainable.empty())
    for (StringRef name : llvm::make_first_range(weights))
      if (object(name, /*isNamed=*/false).empty())
        chosen.insert(name);
  if (chosen.empty())
    fail("the model has no weights that train by default; name some with "
         "--trainable");
  for (const std::string &pattern : options.frozen)
    for (StringRef name : match(weights, "--freeze", pattern))
      chosen.erase(name);
  if (chosen.empty())
    fail("--freeze leaves no weight to train");

  SmallVector<std::string> keys;
  for (StringRef name : llvm::make_first_range(weights))
    if (chosen.contains(name))
      keys.push_back(name.str());
  return keys;
}

void build::makeVariables(mlir::ModuleOp module, ArrayRef<std::string> keys) {
  MLIRContext *context = module.getContext();
  for (const std::string &key : keys)
    if (const Tensor *stored = getWeights(context).find(key))
      declareVariable(module, key, getTensorType(context, *stored));

  mlir::SymbolTable symbols(module);
  module.walk([&](WeightOp weight) {
    auto variable = symbols.lookup<VariableOp>(weight.getKey());
    if (!variable || variable.getFillAttr())
      return;
    if (mlir::Attribute mark = weight->getAttr(kTrainableAttr))
      variable->setAttr(kTrainableAttr, mark);
    OpBuilder ops(weight);
    weight->replaceAllUsesWith(ReadOp::create(
        ops, weight.getLoc(), weight.getType(), variable.getName()));
    weight.erase();
  });
}
