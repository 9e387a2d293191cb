//===- Graph.cpp - Imports the nodes of a graph ---------------------------===//
//
// Calls of the model's functions are inlined.
//
//===----------------------------------------------------------------------===//

#include "Graph.h"

#include "CustomOps.h"
#include "OpTable.h"
#include "kiln/Builder/SizeLimits.h"

#include "llvm/Support/SaveAndRestore.h"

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

  Expr share(const void *source, function_ref<Tensor()> read);
  void countNode();

  Builder &builder;
  Model &model;
  /// `checkExpansion` sees neither the bodies that are imported many times, nor
  /// the graphs that are passed to functions. So these are counted here too.
  int64_t nodes = 0, calls = 0, nesting = 0;
  DenseMap<const void *, Tensor> shared{};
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

void GraphImporter::countNode() {
  checkLimit(limits::kNodes, ++nodes,
             "with its loops and functions expanded, the model has");
}

/// A constant that is read from `source` once, however often it is imported.
Expr GraphImporter::share(const void *source, function_ref<Tensor()> read) {
  if (!shared.contains(source))
    shared.try_emplace(source, read());
  return builder.constant(shared.at(source));
}

Bindings GraphImporter::importSubgraph(const proto::Graph &graph,
                                       ArrayRef<Binding> inputs,
                                       ArrayRef<int64_t> wanted,
                                       const Scope &outer) {
  llvm::SaveAndRestore depth(nesting, nesting + 1);
  checkLimit(limits::kNesting, nesting, "the model has");
  countNode();

  Scope scope{&outer, outer.opset, outer.attributes, outer.prefix, {}};
  for (const proto::Tensor &tensor : graph.initializer())
    scope.values[tensor.name()] =
        share(&tensor, [&] { return model.read(tensor); });
  for (const proto::SparseTensor &tensor : graph.sparse_initializer())
    scope.values[tensor.values().name()] =
        share(&tensor, [&] { return model.read(tensor); });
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
    if (!results.emplace_back(scope.lookUp(name)))
      fail("its subgraph gives '", name, "', an input that is left out");
  return results;
}

void GraphImporter::inlineCall(const proto::Function &function, Node &node,
                               Scope &scope) {
  llvm::SaveAndRestore depth(calls, calls + 1);
  checkLimit(limits::kCallDepth, calls, "the model has");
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

/// Each op on a sequence copies its list, so a chain of them must not keep all.
static void releaseSequences(const proto::Node &reader, const Order &order,
                             Scope &scope) {
  for (const std::string &name : reader.input())
    if (auto it = scope.values.find(name);
        it != scope.values.end() && it->second.sequence &&
        ++scope.sequenceReads[name] == order.used.lookup(name))
      it->second = {};
}

/// The name of the attribute that is the data of a Constant, or "".
static StringRef findData(const proto::Node &source,
                          const Attributes &attributes) {
  if (source.op_type() != "Constant" || source.input_size() > 0 ||
      attributes.size() != 1)
    return "";
  StringRef name = attributes.begin()->getKey();
  return name == "value" || name == "sparse_value" ? name : "";
}

void GraphImporter::importNode(const proto::Node &source, const Order &order,
                               Scope &scope) {
  countNode();
  checkLimit(limits::kParts,
             std::max(source.input_size(), source.output_size()), "it has");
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
    if (StringRef data = findData(source, attributes);
        !data.empty() && calls + nesting > 0)
      node.setOutput(
          0, share(attributes.at(data), [&] { return node.getTensor(data); }));
    else
      importOp(*findOp(source.op_type(), source.domain()), node);
  }

  for (int i : llvm::seq(source.output_size())) {
    if (!node.wants(i))
      continue;
    if (!node.getOutputs()[i])
      fail("its output ", i, ", '", source.output(i), "', is not supported");
    scope.values[source.output(i)] = node.getOutputs()[i];
  }
  releaseSequences(source, order, scope);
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
