//===- Order.cpp - Which nodes to import, and in what order ---------------===//

#include "Order.h"

#include "CustomOps.h"
#include "OpTable.h"
#include "kiln/Builder/CustomOps.h"

#include "llvm/ADT/DenseSet.h"

using namespace kiln;
using namespace kiln::onnx;

SmallVector<std::string>
onnx::getNames(const Repeated<proto::ValueInfo> &values) {
  return llvm::map_to_vector(
      values, [](const proto::ValueInfo &value) { return value.name(); });
}

SmallVector<std::string> onnx::getOutputNames(const proto::Graph &graph,
                                              ArrayRef<int64_t> positions) {
  return llvm::map_to_vector(positions, [&](int64_t position) {
    return graph.output(int(position)).name();
  });
}

std::string onnx::getNodeName(const proto::Node &node) {
  if (!node.name().empty())
    return node.name();
  auto output = llvm::find_if(
      node.output(), [](const std::string &name) { return !name.empty(); });
  return output == node.output().end() ? node.op_type()
                                       : node.op_type() + " -> " + *output;
}

//===----------------------------------------------------------------------===//
// Pruning and sorting
//===----------------------------------------------------------------------===//

/// A node's inputs, and the outer tensors that its subgraphs use.
static SmallVector<StringRef> getReads(const proto::Node &node) {
  SmallVector<StringRef> reads(node.input().begin(), node.input().end());
  for (const proto::Attribute &attribute : node.attribute()) {
    if (!attribute.has_g())
      continue;
    const proto::Graph &graph = attribute.g();
    llvm::StringSet<> local;
    local.insert_range(getNames(graph.input()));
    local.insert_range(getInitializerNames(graph));
    SmallVector<StringRef> inner;
    for (const proto::Node &child : graph.node()) {
      local.insert_range(child.output());
      llvm::append_range(inner, getReads(child));
    }
    for (const proto::ValueInfo &output : graph.output())
      inner.push_back(output.name());
    llvm::copy_if(inner, std::back_inserter(reads),
                  [&](StringRef name) { return !local.contains(name); });
  }
  llvm::erase(reads, "");
  return reads;
}

Order onnx::orderNodes(const Repeated<proto::Node> &nodes,
                       ArrayRef<std::string> wanted,
                       const llvm::StringSet<> &given) {
  llvm::StringMap<int> producers;
  for (int i : llvm::seq(nodes.size()))
    for (const std::string &output : nodes[i].output())
      if (!output.empty() && !given.contains(output) &&
          !producers.try_emplace(output, i).second)
        fail("more than one node computes the tensor '", output, "'");

  enum State : uint8_t { Unneeded, Needed, Open, Done };
  SmallVector<State> states(nodes.size(), Unneeded);
  SmallVector<SmallVector<int, 2>, 0> sources(nodes.size());
  Order order;
  SmallVector<StringRef> pending(wanted.begin(), wanted.end());
  while (!pending.empty()) {
    StringRef name = pending.pop_back_val();
    ++order.used[name];
    auto producer = producers.find(name);
    if (producer == producers.end() || states[producer->second] != Unneeded)
      continue;
    states[producer->second] = Needed;
    for (StringRef read : getReads(nodes[producer->second])) {
      pending.push_back(read);
      if (producers.contains(read))
        sources[producer->second].push_back(producers.at(read));
    }
  }

  for (int root : llvm::seq(nodes.size())) {
    SmallVector<int> stack;
    if (states[root] == Needed)
      stack.push_back(root);
    while (!stack.empty()) {
      int top = stack.back();
      states[top] = Open;
      if (sources[top].empty()) {
        states[top] = Done;
        order.nodes.push_back(&nodes[stack.pop_back_val()]);
        continue;
      }
      int source = sources[top].pop_back_val();
      if (states[source] == Open)
        fail("the graph has a cycle through node '", getNodeName(nodes[source]),
             "'");
      if (states[source] == Needed)
        stack.push_back(source);
    }
  }
  return order;
}

//===----------------------------------------------------------------------===//
// Finding what is not supported
//===----------------------------------------------------------------------===//

namespace {
struct SupportCheck {
  void visit(const Order &order, bool isCertain);
  void visit(const proto::Node &node, const Order &order, bool isCertain);

  void report(const std::string &what, const proto::Node &node,
              bool isCertain) {
    findings[what].push_back(getNodeName(node));
    isFatal |= isCertain;
  }

  MLIRContext *context;
  const Model &model;
  /// The names of the nodes that each unsupported thing is found at.
  std::map<std::string, SmallVector<std::string>> findings = {};
  /// A finding in a branch that is never taken does no harm.
  bool isFatal = false;
  /// An op that the user could define.
  std::string unknownOp = {};
  llvm::DenseSet<std::pair<const proto::Function *, int>> visited = {};
};
} // namespace

void SupportCheck::visit(const Order &order, bool isCertain) {
  for (const proto::Node *node : order.nodes)
    visit(*node, order, isCertain);
}

/// The outputs of a subgraph of `node`, less those that only give a result of
/// the node that `order` has no use for.
static SmallVector<std::string> getNeededOutputs(const proto::Node &node,
                                                 const proto::Graph &graph,
                                                 const Order &order) {
  // A loop needs its condition and carried values, whoever reads the results.
  int first = node.op_type() == "Loop" ? 1 : 0;
  int carried = graph.input_size() - 2 * first;
  for (const proto::Attribute &attribute : node.attribute())
    if (attribute.name() == "num_scan_inputs")
      carried -= int(std::clamp<int64_t>(attribute.i(), 0, graph.input_size()));
  SmallVector<int64_t> needed;
  for (int i : llvm::seq(graph.output_size())) {
    int result = i - first;
    if (result < std::max(carried, 0) ||
        (result < node.output_size() &&
         order.used.contains(node.output(result))))
      needed.push_back(i);
  }
  return getOutputNames(graph, needed);
}

void SupportCheck::visit(const proto::Node &node, const Order &order,
                         bool isCertain) {
  if (isCustom(context, node))
    return;
  if (const proto::Function *function = model.findFunction(node)) {
    if (visited.insert({function, isCertain}).second)
      visit(orderNodes(function->node(), llvm::to_vector(function->output())),
            isCertain);
    return;
  }

  const OpInfo *op = findOp(node.op_type(), node.domain());
  if (!op) {
    unknownOp = getQualifiedOp(node);
    report(unknownOp, node, isCertain);
  }
  for (const proto::Attribute &attribute : node.attribute()) {
    // Tools keep notes of their own in attributes with two underscores.
    if (op && !op->knowsAttribute(attribute.name()) &&
        !attribute.name().starts_with("__"))
      report(node.op_type() + " with the attribute '" + attribute.name() + "'",
             node, isCertain);
    if (attribute.has_g())
      visit(orderNodes(attribute.g().node(),
                       getNeededOutputs(node, attribute.g(), order)),
            isCertain && node.op_type() != "If");
  }
}

std::map<std::string, SmallVector<std::string>>
onnx::findUnsupported(MLIRContext *context, const Model &model,
                      const Order &order) {
  SupportCheck check{context, model};
  check.visit(order, /*isCertain=*/true);
  return std::move(check.findings);
}

void onnx::checkSupport(MLIRContext *context, const Model &model,
                        const Order &order) {
  SupportCheck check{context, model};
  check.visit(order, /*isCertain=*/true);
  if (!check.isFatal)
    return;
  std::string list;
  for (const auto &[what, nodes] : check.findings)
    list += "\n  " + what + (nodes.size() == 1 ? ", at node " : ", at nodes ") +
            listNames(nodes);
  fail("the model has unsupported ops:", list,
       "\n`kiln ops` lists the supported ones; --input and --output select a "
       "part of the graph",
       check.unknownOp.empty() ? "" : "\n" + adviseDefining(check.unknownOp));
}
