//===- Graph.cpp - Imports the nodes of a graph ---------------------------===//
//
// Calls of the model's functions are inlined.
//
//===----------------------------------------------------------------------===//

#include "Graph.h"

#include "CustomOps.h"
#include "OpTable.h"

#include "llvm/ADT/ScopeExit.h"

using namespace kiln;
using namespace kiln::onnx;

const Binding &Scope::lookUp(StringRef name) const {
  for (const Scope *scope = this; scope; scope = scope->parent)
    if (auto it = scope->values.find(name); it != scope->values.end())
      return it->second;
  fail("nothing in the graph computes the tensor '", name, "'");
}

namespace {
struct GraphImporter {
  void importNodes(const Order &order, Scope &scope);
  void importNode(const proto::Node &source, const Order &order, Scope &scope);
  void importOp(const OpInfo &op, Node &node);
  Bindings importSubgraph(const proto::Graph &graph, ArrayRef<Binding> inputs,
                          ArrayRef<int64_t> wanted, const Scope &outer);
  void inlineCall(const proto::Function &function, Node &node, Scope &scope);

  Builder &builder;
  Model &model;
  SmallVector<const proto::Function *> activeCalls = {};
};
} // namespace

static Attributes resolveAttributes(const proto::Node &node,
                                    const Scope &scope) {
  Attributes attributes;
  for (const proto::Attribute &attribute : node.attribute()) {
    const proto::Attribute *value =
        attribute.ref_attr_name().empty()
            ? &attribute
            : scope.attributes.lookup(attribute.ref_attr_name());
    if (value)
      attributes[attribute.name()] = value;
  }
  return attributes;
}

Bindings GraphImporter::importSubgraph(const proto::Graph &graph,
                                       ArrayRef<Binding> inputs,
                                       ArrayRef<int64_t> wanted,
                                       const Scope &outer) {
  Scope scope{&outer, outer.opset, outer.attributes, outer.prefix, {}};
  for (const proto::Tensor &tensor : graph.initializer())
    scope.values[tensor.name()] = builder.constant(model.read(tensor));
  for (const proto::SparseTensor &tensor : graph.sparse_initializer())
    scope.values[tensor.values().name()] = builder.constant(model.read(tensor));
  // Old files list initializers among the inputs too, after the real ones.
  SmallVector<std::string> names = getNames(graph.input());
  while (names.size() > inputs.size() && scope.values.contains(names.back()))
    names.pop_back();
  if (names.size() != inputs.size())
    fail("its subgraph has ", names.size(), " inputs, but needs ",
         inputs.size());
  for (auto [name, input] : llvm::zip(names, inputs))
    scope.values[name] = input;

  SmallVector<std::string> outputs = getOutputNames(graph, wanted);
  Order order = orderNodes(graph.node(), outputs);
  checkSupport(builder.getModule().getContext(), model, order);
  importNodes(order, scope);
  Bindings results;
  for (const std::string &name : outputs)
    results.push_back(scope.lookUp(name));
  return results;
}

void GraphImporter::inlineCall(const proto::Function &function, Node &node,
                               Scope &scope) {
  if (llvm::is_contained(activeCalls, &function))
    fail("the function '", function.name(), "' is recursive");
  if (node.getNumInputs() > function.input_size() ||
      node.getNumOutputs() > function.output_size())
    fail("the call has more inputs or outputs than the function '",
         function.name(), "'");
  for (const proto::Attribute &fallback : function.attribute_proto())
    scope.attributes.try_emplace(fallback.name(), &fallback);
  for (int i : llvm::seq(function.input_size()))
    scope.values[function.input(i)] =
        node.hasInput(i) ? node.getBinding(i) : Binding();

  SmallVector<std::string> wanted;
  for (int i : llvm::seq(function.output_size()))
    if (node.wants(i))
      wanted.push_back(function.output(i));
  activeCalls.push_back(&function);
  // A loop around the call may catch an exception, and import its body again.
  llvm::scope_exit leave([&] { activeCalls.pop_back(); });
  importNodes(orderNodes(function.node(), wanted), scope);
  for (int i : llvm::seq(function.output_size()))
    if (node.wants(i))
      node.setOutput(i, scope.lookUp(function.output(i)));
}

/// In the opsets before 7, other ops either mean what they do later, or have an
/// attribute that is refused.
static void checkOldOpset(StringRef op, int64_t opset) {
  static constexpr StringRef kChanged[] = {"BatchNormalization",
                                           "Dropout",
                                           "GRU",
                                           "LSTM",
                                           "PRelu",
                                           "RNN",
                                           "Tile",
                                           "Upsample"};
  if (opset > 0 && opset < kOldestOpset && llvm::is_contained(kChanged, op))
    fail("the model uses opset ", opset, ", but kiln reads this op from opset ",
         kOldestOpset,
         " on; export it for a later one, or use onnx.version_converter");
}

void GraphImporter::importOp(const OpInfo &op, Node &node) {
  if (node.getNumInputs() > op.maxInputs)
    fail("it has ", node.getNumInputs(), " inputs, but takes at most ",
         op.maxInputs);
  checkOldOpset(op.name, node.getOpset());
  if (op.precision == OpInfo::Wide)
    node.widenInputs();
  Binding result = op.import(node);
  node.setOutput(0, result.tensor ? node.narrow(result.tensor) : result);
}

void GraphImporter::importNode(const proto::Node &source, const Order &order,
                               Scope &scope) {
  SmallVector<Binding, 0> inputs;
  for (const std::string &name : source.input())
    inputs.push_back(name.empty() ? Binding() : scope.lookUp(name));
  SmallVector<OutputUse> uses;
  for (const std::string &name : source.output()) {
    bool isWanted = order.used.contains(name) && !scope.values.contains(name);
    uses.push_back(name.empty() ? OutputUse::Absent
                   : isWanted   ? OutputUse::Wanted
                                : OutputUse::Unused);
  }
  Attributes attributes = resolveAttributes(source, scope);
  Node node(builder, model, scope.opset, attributes, inputs, uses);

  if (isCustom(builder.getModule().getContext(), source)) {
    importCustom(source, attributes, node);
  } else if (const proto::Function *function = model.findFunction(source)) {
    Scope inner{nullptr,
                getOpset(function->opset_import(), scope.opset),
                attributes,
                scope.prefix + getNodeName(source) + "/",
                {}};
    inlineCall(*function, node, inner);
  } else {
    node.importSubgraph = [&](const proto::Graph &graph,
                              ArrayRef<Binding> arguments,
                              ArrayRef<int64_t> wanted) {
      Bindings results = importSubgraph(graph, arguments, wanted, scope);
      builder.setNode(scope.prefix + getNodeName(source));
      return results;
    };
    if (scope.opset == 0 && isStandardDomain(source.domain()))
      fail("the model declares no opset for the standard ops");
    importOp(*findOp(source.op_type(), source.domain()), node);
  }

  for (int i : llvm::seq(source.output_size())) {
    if (!node.wants(i))
      continue;
    if (!node.getOutputs()[i])
      fail("its output ", i, ", '", source.output(i), "', is not supported");
    scope.values[source.output(i)] = node.getOutputs()[i];
  }
}

void GraphImporter::importNodes(const Order &order, Scope &scope) {
  for (const proto::Node *node : order.nodes)
    importAsNode(builder, scope.prefix + getNodeName(*node), node->op_type(),
                 [&] { importNode(*node, order, scope); });
}

void onnx::importNodes(Builder &builder, Model &model, const Order &order,
                       Scope &scope) {
  GraphImporter{builder, model}.importNodes(order, scope);
}
