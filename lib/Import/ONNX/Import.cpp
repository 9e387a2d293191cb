//===- Import.cpp - ONNX models to the kiln dialect -----------------------===//

#include "kiln/Import/ONNX/Import.h"

#include "Declarations.h"
#include "Expansion.h"
#include "Graph.h"
#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Signature.h"
#include "kiln/Builder/Gradients.h"
#include "kiln/Builder/Inputs.h"

using namespace kiln;
using namespace kiln::onnx;

namespace {
/// Chooses the entry's inputs and outputs, and imports what lies between.
class EntryImporter {
public:
  EntryImporter(MLIRContext &context, Model &model,
                const ImportOptions &options);

  mlir::OwningOpRef<mlir::ModuleOp> run();

private:
  void checkName(const std::string &name, StringRef role) const;
  SmallVector<std::string> getFeeds() const;
  SmallVector<std::string> getFetches(ArrayRef<std::string> wrt) const;
  SmallVector<std::string> getSources(ArrayRef<std::string> feeds) const;
  Declaration readDeclaration(const std::string &name);
  Declaration declare(const std::string &name);
  void bindWeights(Builder &builder, const Order &order, Scope &scope);

  MLIRContext &context;
  Model &model;
  const proto::Graph &graph;
  const ImportOptions &options;
  /// The graph's inputs, less those that have an initializer.
  SmallVector<std::string> graphInputs;
  llvm::StringSet<> computed;
  llvm::StringMap<const proto::ValueInfo *> declared;
};
} // namespace

EntryImporter::EntryImporter(MLIRContext &context, Model &model,
                             const ImportOptions &options)
    : context(context), model(model), graph(model.getGraph()), options(options),
      declared(findDeclarations(graph)) {
  llvm::StringSet<> seen;
  for (const std::string &name : getNames(graph.input()))
    if (!model.hasInitializer(name) && seen.insert(name).second)
      graphInputs.push_back(name);
  for (const proto::Node &node : graph.node())
    computed.insert_range(node.output());
  computed.erase("");
}

void EntryImporter::checkName(const std::string &name, StringRef role) const {
  if (computed.contains(name) || model.hasInitializer(name) ||
      llvm::is_contained(graphInputs, name))
    return;
  fail("the model has no ", role, " or other tensor named '", name, "'; its ",
       role, "s are ",
       listNames(role == "input" ? graphInputs : getNames(graph.output())));
}

/// The tensors that the flags feed, in the order of the entry's arguments.
SmallVector<std::string> EntryImporter::getFeeds() const {
  SmallVector<std::string> feeds;
  for (const std::string &name : options.inputs) {
    if (llvm::is_contained(feeds, name))
      fail("--input names '", name, "' twice");
    feeds.push_back(name);
  }
  if (options.samples)
    for (const auto &[name, sample] : *options.samples)
      if (!llvm::is_contained(feeds, name) &&
          !llvm::is_contained(graphInputs, name))
        feeds.push_back(name);
  for (const std::string &name : feeds) {
    checkName(name, "input");
    if (options.constants.contains(name))
      fail("both --input and --const name '", name, "'");
  }
  return feeds;
}

SmallVector<std::string>
EntryImporter::getFetches(ArrayRef<std::string> wrt) const {
  SmallVector<std::string> fetches =
      getPlainOutputs(options, wrt, getNames(graph.output()));
  for (const std::string &name : fetches)
    if (!options.outputs.empty())
      checkName(name, "output");
  if (!wrt.empty())
    checkName(options.grad, "output");
  else if (fetches.empty())
    fail("the model has no outputs; name a tensor with --output");
  return fetches;
}

/// What a gradient can be taken by: the inputs and the weights.
SmallVector<std::string>
EntryImporter::getSources(ArrayRef<std::string> feeds) const {
  SmallVector<std::string> names = graphInputs;
  llvm::append_range(names, model.getWeightNames());
  for (const std::string &name : feeds)
    if (computed.contains(name))
      names.push_back(name);
  return names;
}

Declaration EntryImporter::readDeclaration(const std::string &name) {
  Declaration result{name, {}, {}};
  if (const proto::ValueInfo *info = declared.lookup(name)) {
    const proto::Type &type = info->type();
    if (type.has_sequence_type() || type.has_map_type() ||
        type.has_optional_type() || type.has_sparse_tensor_type())
      fail("input '", name,
           "' is not a dense tensor, which is all that an "
           "entry can take");
    if (type.tensor_type().elem_type() != 0)
      result.type =
          toDType(type.tensor_type().elem_type(), "input '" + name + "'");
    result.shape = readShape(*info);
  }
  if (model.hasInitializer(name) && !(result.type && result.shape)) {
    Tensor value = model.getInitializer(name);
    return {name, value.getDType(), Shape(value.getShape())};
  }
  return result;
}

Declaration EntryImporter::declare(const std::string &name) {
  Declaration result = readDeclaration(name);
  if ((result.type && result.shape) || !computed.contains(name) ||
      llvm::is_contained(graphInputs, name))
    return result;

  // Exporters seldom declare inner tensors, but importing what computes one
  // tells its type. That part may well be what the user is cutting off because
  // kiln does not support it, so a failure leaves the type to the flags.
  ImportOptions upstream;
  upstream.outputs = {name};
  mlir::OwningOpRef<mlir::ModuleOp> module;
  try {
    module = EntryImporter(context, model, upstream).run();
  } catch (const BuildError &) {
    return result;
  }
  auto entry = *module->getOps<mlir::func::FuncOp>().begin();
  auto type = cast<TensorType>(entry.getResultTypes().front());
  SmallVector<std::string> openDims = getSignature(entry).dims;
  Shape shape;
  for (Dim size : type.getShape())
    shape.push_back(size.isConstant() ||
                            (size.asSymbol() &&
                             llvm::is_contained(openDims, *size.asSymbol()))
                        ? size
                        : getAxisSymbol(name, std::ssize(shape)));
  return {name, type.getDType(), shape};
}

void EntryImporter::bindWeights(Builder &builder, const Order &order,
                                Scope &scope) {
  SmallVector<std::string> names = model.getWeightNames();
  for (const auto &[name, value] : options.weights)
    if (!model.hasInitializer(name))
      fail("--weights has '", name,
           "', which is not a weight of the model; "
           "its weights are ",
           listNames(names));
  for (const std::string &name : names) {
    if (!order.used.contains(name) || scope.values.contains(name))
      continue;
    Tensor value = model.getInitializer(name);
    if (auto it = options.weights.find(name); it != options.weights.end())
      value = fitToDeclaration(
          it->second, {name, value.getDType(), Shape(value.getShape())},
          "'" + name + "' in --weights");
    builder.setNode(name);
    bool mayChange =
        isFloat(value.getDType()) || llvm::is_contained(options.mutables, name);
    scope.values[name] = mayChange ? builder.parameter(name, value)
                                   : builder.weight(name, value);
  }
}

mlir::OwningOpRef<mlir::ModuleOp> EntryImporter::run() {
  SmallVector<std::string> feeds = getFeeds();
  SmallVector<std::string> wrt = resolveWrt(options, getSources(feeds));
  SmallVector<std::string> fetches = getFetches(wrt), wanted = fetches;
  if (!wrt.empty())
    wanted.push_back(options.grad);
  llvm::append_range(wanted, wrt);
  llvm::StringSet<> given;
  given.insert_range(feeds);
  std::map<std::string, Tensor> constants;
  for (const auto &[name, value] : options.constants) {
    checkName(name, "input");
    given.insert(name);
    constants[name] =
        fitToDeclaration(value, declare(name), "--const '" + name + "'");
  }
  Scope scope;
  scope.opset = model.getOpset();
  Order order = orderNodes(graph.node(), wanted, given);
  checkExpansion(&context, model, order);
  checkSupport(&context, model, order);

  // A run need not pass an input that it does not use.
  for (const std::string &name : graphInputs)
    if (!given.contains(name) &&
        (!options.samples || options.samples->contains(name) ||
         order.used.contains(name)))
      feeds.push_back(name);
  SmallVector<Declaration, 0> declarations;
  for (const std::string &name : feeds)
    declarations.push_back(declare(name));

  mlir::OwningOpRef<mlir::ModuleOp> module =
      mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
  Builder builder(*module, "run");
  for (auto [name, argument] :
       llvm::zip(feeds, addInputs(builder, declarations, options)))
    scope.values[name] = argument;
  for (const auto &[name, value] : constants) {
    builder.setNode(name);
    Expr fixed = builder.weight(name, value);
    fixed.getValue().getDefiningOp()->setAttr(kBakedAttr,
                                              mlir::UnitAttr::get(&context));
    scope.values[name] = fixed;
  }
  bindWeights(builder, order, scope);

  importNodes(builder, model, order, scope);
  auto lookUp = [&](const std::string &name) {
    Expr result = scope.lookUp(name).tensor;
    if (!result)
      fail("output '", name, "' is ", scope.lookUp(name).describe(),
           ", but an entry gives only tensors");
    return result;
  };
  for (const std::string &name : fetches)
    builder.addOutput(name, lookUp(name));
  addGradientOutputs(options, wrt, lookUp);
  builder.finish();
  verifyImported(*module);
  return module;
}

Expected<mlir::OwningOpRef<mlir::ModuleOp>>
kiln::importONNX(mlir::MLIRContext &context, StringRef path,
                 const ImportOptions &options) {
  try {
    Model model(path, options.mode);
    return EntryImporter(context, model, options).run();
  } catch (const BuildError &error) {
    return makeError(path + ": " + error.what());
  } catch (const std::bad_alloc &) {
    return makeError(path + ": the model's constants do not fit in memory");
  }
}
