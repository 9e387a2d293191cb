//===- Entries.cpp - Placeholders, and the nodes that an entry runs -------===//

#include "Record.h"

#include "kiln/Support/Text.h"

#include "llvm/ADT/DenseSet.h"

namespace kiln::graph {

using namespace detail;

Graph::Graph(uint64_t seed) : Handle(std::make_shared<GraphState>(seed)) {}

Tensor Graph::placeholder(const std::string &name, const Shape &shape,
                          DType type) const {
  GraphState &graph = unwrap(*this);
  std::string subject = "placeholder " + quote(graph.qualify(name));
  if (graph.current->owner)
    refuse(subject, " cannot be made inside ",
           quote(graph.current->owner->name));
  if (name.empty() || graph.placeholderNames.contains(graph.qualify(name)))
    refuse(subject, " needs a name that is not empty, and that no other has");

  Sizes sizes;
  for (const Dim &given : shape) {
    Size size = sizes.emplace_back(getDraftSize(given));
    std::optional<StringRef> symbol = size.asSymbol();
    bool isNamed = symbol && (size == unwrap(given).formula ||
                              graph.draft.openDims.contains(*symbol));
    if (!isNamed && size.asConstant().value_or(-1) < 0)
      refuse(subject, " cannot have the size ", size,
             "; give a number from 0 up, or a name such as \"batch\"");
  }
  Tensor input =
      recordOne(graph, {name, {}, {}, Role::Placeholder},
                [sizes, element = toElementType(type)](const Site &site) {
                  for (Size size : sizes)
                    if (std::optional<StringRef> symbol = size.asSymbol())
                      site.assembly.openDims.insert(*symbol);
                  return site.builder.addInput(site.node.name, element, sizes);
                });
  graph.placeholderNames.insert(graph.qualify(name));
  return input;
}

using Nodes = llvm::SetVector<Node *>;

/// Adds `node` to `barred` if an entry that runs `needed` cannot also run it
/// without asking for another input or changing another variable. The nodes
/// that were recorded before it have been through this.
static void bar(Node &node, const Nodes &needed, const Assembly &assembly,
                llvm::DenseSet<Node *> &barred) {
  if (needed.contains(&node))
    return;
  auto isBarred = [&](TensorState *tensor) {
    return barred.contains(tensor->node);
  };
  auto isUnknown = [&](StringRef symbol) {
    return !node.graph->findAxis(symbol) && !assembly.openDims.contains(symbol);
  };
  SmallVector<StringRef> symbols;
  for (Size size : node.sizes)
    size.collectSymbols(symbols);
  bool cannotRun = node.role == Role::Placeholder || node.role == Role::Step ||
                   !node.assigns.empty() || llvm::any_of(symbols, isUnknown) ||
                   llvm::any_of(node.operands, isBarred) ||
                   llvm::any_of(node.measured, isBarred);
  for (Body &body : node.bodies) {
    for (Node *inner : body.nodes) {
      bar(*inner, needed, assembly, barred);
      cannotRun |= barred.contains(inner);
    }
    cannotRun |= llvm::any_of(body.results, isBarred);
  }
  if (cannotRun)
    barred.insert(&node);
}

void detail::addEntry(GraphState &graph, mlir::ModuleOp module,
                      const Entry &entry) {
  if (graph.current->owner)
    refuse("a graph cannot be run or saved while ",
           quote(graph.current->owner->name), " is being recorded");
  if (entry.outputs.empty())
    refuse("a call needs at least one output");
  if (module.lookupSymbol(entry.name) || graph.findVariable(entry.name))
    refuse("the entry ", quote(entry.name),
           " has the name of another entry, or of a variable");

  Assembly assembly(module, entry.name, /*isDraft=*/false);
  for (const std::string &text : graph.definitions)
    assembly.customOps.add(text, "defineOps");
  Nodes inputs;
  for (const Tensor &input : entry.inputs) {
    Node *node = use(graph, input, "input").node;
    if (node->role != Role::Placeholder)
      refuse("only a placeholder can be fed, not a result of ",
             quote(node->name));
    if (!inputs.insert(node))
      refuse("placeholder ", quote(node->name), " is given twice");
    assembly.add(*node);
  }

  SmallVector<Node *> roots(inputs.getArrayRef());
  llvm::StringSet<> outputNames;
  for (const Output &output : entry.outputs) {
    if (output.name.empty() || !outputNames.insert(output.name).second)
      refuse("output ", quote(output.name),
             " needs a name that is not empty, and that no other has");
    roots.push_back(use(graph, output.value, "output").node);
  }
  Nodes needed = findAncestors(roots);
  for (Node *node : needed)
    if (node->role == Role::Placeholder && !inputs.contains(node))
      refuse("the outputs depend on placeholder ", quote(node->name),
             ", which is not given");
  llvm::DenseSet<Node *> barred;
  SmallVector<Node *> checks;
  for (Node *node : graph.top.nodes) {
    bar(*node, needed, assembly, barred);
    if (node->role == Role::Check && !barred.contains(node))
      checks.push_back(node);
  }
  needed.set_union(findAncestors(checks));

  assembly.hasDerivatives = llvm::any_of(
      needed, [](Node *node) { return node->role == Role::Derivative; });
  for (Node *node : graph.top.nodes)
    if (needed.contains(node) && !inputs.contains(node))
      assembly.add(*node);
  for (const Output &output : entry.outputs)
    assembly.builder.addOutput(output.name,
                               assembly.lookUp(&unwrap(output.value)));
  assembly.builder.finish();
}

} // namespace kiln::graph
