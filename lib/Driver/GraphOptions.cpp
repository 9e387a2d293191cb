//===- GraphOptions.cpp - Applying flags to a graph in kiln IR ------------===//
//
// A graph has no names for the tensors inside it and no unknown shapes, so the
// flags can only narrow its signature.
//
//===----------------------------------------------------------------------===//

#include "GraphFile.h"
#include "Kiln/IR/CheckMessage.h"
#include "Kiln/IR/Constants.h"
#include "Kiln/Transforms/Regions.h"
#include "kiln/Builder/Gradients.h"
#include "kiln/Builder/Variables.h"
#include "kiln/Driver/Arguments.h"
#include "kiln/Interpreter/Interpreter.h"
#include "kiln/Shape/Complexity.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"
#include "kiln/Weights/Coerce.h"

#include "mlir/IR/AttrTypeSubElements.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace kiln;
using mlir::func::FuncOp;
using Sizes = std::map<std::string, Dim>;

Error kiln::replaceWeights(mlir::ModuleOp module, const NamedTensors &weights) {
  std::map<std::string, TensorType> types = getStoredTypes(module);
  for (const auto &[key, value] : weights) {
    auto found = types.find(key);
    if (found == types.end())
      return makeError("--weights: the model has no weight " + quote(key) +
                       "; its weights are " +
                       quoteAll(llvm::to_vector_of<std::string>(
                           llvm::make_first_range(types))));
    TensorType type = found->second;
    Expected<Tensor> coerced = coerce(value, type.getDType());
    if (!coerced)
      return withSubject("--weights: " + quote(key), coerced.takeError());
    if (Shape shape(value.getShape()); ArrayRef(shape) != type.getShape())
      return makeError("--weights: " + quote(key) + " has shape " +
                       toString(shape) + ", but the model needs " +
                       toString(type.getShape()));
    getWeights(module.getContext()).set(key, std::move(*coerced));
  }
  return Error::success();
}

/// Whether `op` mentions only numbers.
static bool isDecided(RequireOp op) {
  return asConstants({op.getLhs(), op.getRhs()}) &&
         asConstants(op.getDetails());
}

/// Replaces symbols throughout `entry`, unless that breaks a `require`.
static Error substitute(FuncOp entry, const Sizes &sizes) {
  if (sizes.empty())
    return Error::success();
  // A symbol that stays open counts as 1, which measures its coefficients.
  auto getRange = [&](StringRef symbol) {
    auto found = sizes.find(symbol.str());
    int64_t value =
        found == sizes.end() ? 1 : found->second.asConstant().value_or(1);
    return Interval{value, value};
  };
  std::string fault;
  auto replace = [&](Dim size) {
    if (mayOverflow(size, getRange))
      fault = "the size " + size.str() + " overflows 64 bits";
    return size.replace([&](Dim atom) -> std::optional<Dim> {
      std::optional<StringRef> symbol = atom.asSymbol();
      auto found = symbol ? sizes.find(symbol->str()) : sizes.end();
      return found == sizes.end() ? std::nullopt : std::optional(found->second);
    });
  };
  auto refuse = [&] {
    return makeError("with the dimensions given, " + fault);
  };
  MLIRContext *context = entry.getContext();
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement([&](DimAttr attr) -> mlir::Attribute {
    return DimAttr::get(context, replace(attr.getValue()));
  });
  replacer.addReplacement([&](DimsAttr attr) -> mlir::Attribute {
    return DimsAttr::get(context,
                         llvm::map_to_vector(attr.getValue(), replace));
  });

  // The model's own checks go first, since they explain a bad size best.
  replacer.recursivelyReplaceElementsIn(entry);
  if (!fault.empty())
    return refuse();
  for (RequireOp op : llvm::make_early_inc_range(entry.getOps<RequireOp>())) {
    if (!isDecided(op))
      continue;
    if (Error error = runRequire(op, {}))
      return error;
    op.erase();
  }
  // A branch or loop that breaks one may never run, but its ops are invalid.
  entry.walk([&](mlir::Block *block) {
    for (RequireOp op : block->getOps<RequireOp>())
      if (isControlFlow(block->getParentOp()) && isDecided(op) &&
          llvm::errorToBool(runRequire(op, {})))
        return keepOnlyFailure(op);
  });

  mlir::AttrTypeReplacer typeReplacer;
  typeReplacer.addReplacement([&](TensorType type) -> mlir::Type {
    auto shape = llvm::map_to_vector(type.getShape(), replace);
    if (!fault.empty())
      return type;
    try {
      build::checkShape(shape);
    } catch (const build::BuildError &error) {
      fault = toString(type.getShape()) + " is impossible: " + error.what();
      return type;
    }
    return type.withShape(shape);
  });
  typeReplacer.recursivelyReplaceElementsIn(entry, /*replaceAttrs=*/true,
                                            /*replaceLocs=*/false,
                                            /*replaceTypes=*/true);
  return fault.empty() ? Error::success() : refuse();
}

static Error applyDims(FuncOp entry, const Sizes &dims) {
  // Names apply before values, so that `--dim x.0=n --dim n=8` works.
  for (bool constants : {false, true}) {
    Signature signature = getSignature(entry);
    Sizes sizes;
    for (const auto &[key, size] : dims) {
      if (size.isConstant() != constants)
        continue;
      Expected<std::string> dim = findDim(signature, key, "--dim");
      if (!dim)
        return dim.takeError();
      if (sizes.try_emplace(*dim, size).first->second != size)
        return makeError("--dim gives the dimension " + quote(*dim) +
                         " two values");
    }
    if (Error error = substitute(entry, sizes))
      return error;
  }
  return Error::success();
}

static Error applyMaxDims(FuncOp entry,
                          const std::map<std::string, int64_t> &bounds) {
  Signature signature = getSignature(entry);
  auto builder = OpBuilder::atBlockBegin(&entry.front());
  for (const auto &[key, bound] : bounds) {
    Expected<std::string> dim = findDim(signature, key, "--max-dim");
    if (!dim)
      return dim.takeError();
    std::string message = "dimension " + escapeBraces(quote(*dim)) +
                          " is {0}, but --max-dim allows " +
                          std::to_string(bound);
    Dim size = Dim::symbol(*dim);
    RequireOp::create(builder, builder.getUnknownLoc(), size, Predicate::LE,
                      Dim(bound), message, ArrayRef(size));
  }
  return Error::success();
}

static Error applyConstants(FuncOp entry, const NamedTensors &constants) {
  Signature signature = getSignature(entry);
  std::map<size_t, Tensor> values;
  for (const auto &[name, value] : constants) {
    Expected<size_t> index = findTensor(signature.inputs, name, "input");
    if (!index)
      return withSubject("--const:", index.takeError());
    values[*index] = value;
  }
  // In the inputs' own order, a formula follows the dimensions that it uses.
  DimBinder binder;
  for (auto &[index, value] : values)
    if (Error error =
            binder.bind(signature.inputs[index], value).moveInto(value))
      return withSubject("--const:", std::move(error));
  if (Error error = substitute(entry, binder.getSizes()))
    return error;
  auto builder = OpBuilder::atBlockBegin(&entry.front());
  for (auto &[index, value] : llvm::reverse(values)) {
    Value argument = entry.getArgument(index);
    argument.replaceAllUsesWith(
        createConstant(builder, argument.getLoc(), value));
    std::ignore = entry.eraseArgument(index);
  }
  return Error::success();
}

/// Writes down the default names, which would change with a tensor's position.
static void pinNames(FuncOp entry) {
  auto withNames = [&](mlir::ArrayAttr old, ArrayRef<TensorSpec> tensors) {
    SmallVector<mlir::DictionaryAttr> all;
    for (auto [i, tensor] : llvm::enumerate(tensors)) {
      mlir::NamedAttrList own(old ? cast<mlir::DictionaryAttr>(old[i])
                                  : mlir::DictionaryAttr());
      own.set(kNameAttr,
              mlir::StringAttr::get(entry.getContext(), tensor.name));
      all.push_back(own.getDictionary(entry.getContext()));
    }
    return all;
  };
  // Setting one at a time would copy the whole list for each.
  Signature signature = getSignature(entry);
  entry.setAllArgAttrs(withNames(entry.getArgAttrsAttr(), signature.inputs));
  entry.setAllResultAttrs(
      withNames(entry.getResAttrsAttr(), signature.outputs));
}

/// Moves the inputs `names` to the front, in that order.
static Error orderInputs(FuncOp entry, ArrayRef<std::string> names) {
  for (auto [position, name] : llvm::enumerate(names)) {
    Expected<size_t> index =
        findTensor(getSignature(entry).inputs, name, "input");
    if (!index)
      return index.takeError();
    mlir::BlockArgument old = entry.getArgument(*index);
    std::ignore = entry.insertArgument(
        position, old.getType(), entry.getArgAttrDict(*index), old.getLoc());
    old.replaceAllUsesWith(entry.getArgument(position));
    std::ignore = entry.eraseArgument(old.getArgNumber());
  }
  return Error::success();
}

/// Each of `names`: an input or weight of the entry, or one of the graph that
/// it does not use.
static llvm::StringMap<build::Expr> findSources(build::Builder &builder,
                                                ArrayRef<std::string> inputs,
                                                ArrayRef<std::string> names) {
  llvm::StringMap<build::Expr> sources;
  SmallVector<StringRef> stored;
  for (const std::string &name : names) {
    if (const auto *found = llvm::find(inputs, name); found != inputs.end())
      sources[name] = {builder,
                       builder.getEntry().getArgument(found - inputs.begin())};
    else
      stored.push_back(name);
  }
  for (auto [name, used] :
       llvm::zip_equal(stored, build::unifyUses(builder, stored)))
    sources[name] =
        used ? used
             : build::read(builder,
                           builder.getModule().lookupSymbol<VariableOp>(name));
  return sources;
}

/// Applies `--output`, `--grad` and `--wrt`. This throws, as a builder does.
static void chooseOutputs(FuncOp entry, const ImportOptions &options) {
  Signature signature = getSignature(entry);
  auto getName = [](const TensorSpec &tensor) { return tensor.name; };
  auto inputs = llvm::map_to_vector(signature.inputs, getName);
  SmallVector<std::string> sources(inputs);
  auto module = entry->getParentOfType<mlir::ModuleOp>();
  llvm::append_range(sources, llvm::make_first_range(getStoredTypes(module)));
  for (VariableOp variable : module.getOps<VariableOp>())
    if (variable.getFillAttr() && !variable.getInternal())
      sources.push_back(variable.getName().str());
  SmallVector<std::string> wrt = build::resolveWrt(options, sources);

  build::Builder builder(entry);
  SmallVector<build::Expr> outputs = builder.takeOutputs();
  auto findOutput = [&](const std::string &name) {
    Expected<size_t> index = findTensor(signature.outputs, name, "output");
    if (!index)
      build::fail(llvm::toString(index.takeError()));
    return outputs[*index];
  };
  for (const std::string &name : build::getPlainOutputs(
           options, wrt, llvm::map_to_vector(signature.outputs, getName)))
    builder.addOutput(name, findOutput(name));
  llvm::StringMap<build::Expr> byName = findSources(builder, inputs, wrt);
  build::addGradientOutputs(options, wrt, [&](const std::string &name) {
    return byName.contains(name) ? byName[name] : findOutput(name);
  });
  builder.finish();
}

static Error specialize(FuncOp entry, const NamedTensors &samples) {
  Signature signature = getSignature(entry);
  Expected<Arguments> arguments = bindArguments(signature, samples);
  if (!arguments)
    return arguments.takeError();
  Sizes sizes;
  for (auto [dim, size] : llvm::zip_equal(signature.dims, arguments->dims))
    sizes[dim] = size;
  return substitute(entry, sizes);
}

Error kiln::applyOptions(FuncOp entry, const ImportOptions &options) {
  if (!options.shapes.empty())
    return makeError("--shape does not apply to kiln IR, where every input has "
                     "a shape; fix an open dimension with --dim");
  pinNames(entry);
  if (Error error = applyDims(entry, options.dims))
    return error;
  if (Error error = applyMaxDims(entry, options.maxDims))
    return error;
  if (Error error = applyConstants(entry, options.constants))
    return error;
  if (Error error = orderInputs(entry, options.inputs))
    return error;
  try {
    if (!options.outputs.empty() || !options.wrt.empty())
      chooseOutputs(entry, options);
  } catch (const build::BuildError &error) {
    return makeError(error.what());
  }
  if (options.samples && options.specialize)
    return specialize(entry, *options.samples);
  return Error::success();
}
