//===- Record.cpp - Recording nodes, and adding them to entries -----------===//

#include "Record.h"

#include "kiln/Support/Advice.h"
#include "kiln/Support/Limits.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/SaveAndRestore.h"

namespace kiln::graph::detail {

void rethrow(StringRef message) { throw Error(message.str()); }

void raiseIf(llvm::Error error) {
  if (error)
    rethrow(llvm::toString(std::move(error)));
}

void expectBool(Expr x, const Twine &what) {
  if (x.getDType() != ElementType::Bool)
    build::fail(what, " must hold bools, but has type ", x.getDType());
}

void expectFloat(Expr x, const Twine &what) {
  if (!isFloat(x.getDType()))
    build::fail(what, " must hold floats, but has type ", x.getDType());
}

//===----------------------------------------------------------------------===//
// GraphState
//===----------------------------------------------------------------------===//

GraphState::GraphState(uint64_t seed)
    : seed(seed), context(MLIRContext::Threading::DISABLED),
      draftModule(mlir::ModuleOp::create(mlir::UnknownLoc::get(&context))),
      draft(*draftModule, "kiln.draft", /*isDraft=*/true) {
  top.isOpen = true;
  omitCommandLineAdvice();
}

std::string GraphState::qualify(StringRef name) const {
  std::string path;
  for (const std::string &scope : scopes)
    path += scope + "/";
  return path + name.str();
}

VariableState *GraphState::findVariable(StringRef name) const {
  return variablesByName.lookup(name);
}

VariableState &GraphState::addVariable(StringRef name, HostTensor value,
                                       bool isInternal) {
  variables.push_back({this, name.str(), std::move(value), isInternal});
  return *(variablesByName[name] = &variables.back());
}

const std::pair<TensorState *, int64_t> *
GraphState::findAxis(StringRef symbol) const {
  size_t index = 0;
  if (symbol.front() != kAxisMark ||
      symbol.drop_front().getAsInteger(10, index))
    return nullptr;
  return &axes[index];
}

//===----------------------------------------------------------------------===//
// Recording
//===----------------------------------------------------------------------===//

static void expectInScope(const TensorState &tensor, StringRef user) {
  const Node &node = *tensor.node;
  // The arguments of a body belong to the node that holds it.
  const Body *home = node.parent;
  for (const Body &body : node.bodies)
    for (const TensorState &argument : body.arguments)
      if (&argument == &tensor)
        home = &body;
  if (!home->isOpen)
    refuse(user, ": a tensor was made inside ", quote(home->owner->name),
           ", whose function has returned; make it one of that function's "
           "results");
}

TensorState &use(GraphState &graph, const Tensor &tensor, StringRef user) {
  if (&getGraph(tensor) != &graph)
    refuse(user, ": a tensor belongs to another graph");
  expectInScope(unwrap(tensor), user);
  return unwrap(tensor);
}

static void addSize(Node &node, const Dim &size) {
  const DimState &state = unwrap(size);
  if (state.graph && state.graph.get() != node.graph)
    refuse(node.name, ": a size belongs to a tensor of another graph");
  SmallVector<StringRef> symbols;
  state.formula.collectSymbols(symbols);
  for (StringRef symbol : symbols)
    if (const auto *axis = node.graph->findAxis(symbol)) {
      expectInScope(*axis->first, node.name);
      node.measured.push_back(axis->first);
    }
  node.sizes.push_back(state.formula);
}

static void recordBody(Body &body) {
  Node &owner = *body.owner;
  GraphState &graph = *owner.graph;
  Tensors arguments;
  for (TensorState &argument : body.arguments)
    arguments.push_back(wrap(argument));

  llvm::SaveAndRestore current(graph.current, &body);
  llvm::SaveAndRestore isOpen(body.isOpen, true);
  for (const Tensor &result : std::exchange(body.function, nullptr)(arguments))
    body.results.push_back(&use(graph, result, owner.name));
  for (Node *node : body.nodes) {
    owner.reads.set_union(node->reads);
    owner.assigns.set_union(node->assigns);
  }
}

/// The builder limits shapes and regions. A step is no region, but is inlined
/// as a function is.
static void checkLimits(const GraphState &graph, const Op &op) {
  auto check = [&](const Limit &limit, int64_t count, StringRef subject) {
    if (count > limit.most)
      refuse(escapeUnprintable(graph.qualify(op.name)), ": ", subject, " has ",
             limit.describe());
  };
  int64_t depth = !op.bodies.empty();
  for (Body *body = graph.current; body->owner; body = body->owner->parent)
    ++depth;
  check(limits::kCallDepth, depth, "the graph");
  check(limits::kNodes, std::ssize(graph.nodes) + 1, "the graph");
  check(limits::kParts, std::ssize(op.operands), "it");
}

Tensors record(GraphState &graph, const Op &op, BuildFunction build) {
  checkLimits(graph, op);
  Node &node = graph.nodes.emplace_back();
  node.graph = &graph;
  node.parent = graph.current;
  node.name = graph.qualify(op.name);
  node.role = op.role;
  node.build = std::move(build);
  (op.role == Role::Read ? node.reads : node.assigns)
      .insert_range(op.variables);
  for (const Tensor &operand : op.operands)
    node.operands.push_back(&use(graph, operand, node.name));
  for (const Dim &size : op.sizes)
    addSize(node, size);

  node.bodies.resize(op.bodies.size());
  llvm::scope_exit release([&] {
    for (Body &body : node.bodies)
      body.function = nullptr;
  });
  for (auto [body, function] : llvm::zip(node.bodies, op.bodies)) {
    body.owner = &node;
    body.function = function;
  }

  graph.draft.add(node);
  if (!node.bodies.empty() && node.results.empty() && !node.parent->owner)
    refuse(node.name, ": it has no results, so no call could ever need it");
  node.parent->nodes.push_back(&node);
  for (VariableState *variable : node.assigns)
    variable->lastRead = nullptr;

  Tensors results;
  for (TensorState &result : node.results)
    results.push_back(wrap(result));
  return results;
}

Tensor recordOne(GraphState &graph, const Op &op,
                 std::function<Expr(const Site &)> build) {
  return record(graph, op, [build = std::move(build)](const Site &site) {
    return Exprs{build(site)};
  })[0];
}

Tensor recordOne(const Op &op, std::function<Expr(const Site &)> build) {
  if (op.operands.empty())
    refuse(op.name, ": it needs at least one tensor");
  return recordOne(getGraph(op.operands[0]), op, std::move(build));
}

llvm::SetVector<Node *> findAncestors(ArrayRef<Node *> roots) {
  llvm::SetVector<Node *> found(roots.begin(), roots.end());
  for (size_t i = 0; i < found.size(); ++i) {
    Node &node = *found[i];
    for (TensorState *tensor :
         llvm::concat<TensorState *>(node.operands, node.measured))
      found.insert(tensor->node);
    for (Body &body : node.bodies) {
      found.insert_range(body.nodes);
      for (TensorState *result : body.results)
        found.insert(result->node);
    }
  }
  return found;
}

//===----------------------------------------------------------------------===//
// Assembly
//===----------------------------------------------------------------------===//

Assembly::Assembly(mlir::ModuleOp module, StringRef name, bool isDraft)
    : builder(module, name), module(module), isDraft(isDraft) {}

Size Assembly::resolve(const GraphState &graph, Size formula) const {
  return formula.replace([&](Size atom) -> std::optional<Size> {
    std::optional<StringRef> symbol = atom.asSymbol();
    if (!symbol)
      return std::nullopt;
    if (const auto *axis = graph.findAxis(*symbol))
      return lookUp(axis->first).getDim(axis->second);
    if (!openDims.contains(*symbol))
      build::fail(isDraft ? "no placeholder" : "no input of this call",
                  " has the open dimension ", quote(*symbol));
    return std::nullopt;
  });
}

void Assembly::define(TensorState &tensor, Expr value) {
  // The builder gives back its operand for an op that changes nothing, and a
  // gradient by that would count the operand's other uses too.
  Role role = tensor.node->role;
  if (tensor.isDifferentiatedBy && role != Role::Placeholder &&
      role != Role::Read)
    value = value * 1;
  values[&tensor] = value;
}

void Assembly::add(Node &node) {
  SmallVector<VariableState *> hoistedHere;
  llvm::scope_exit release([&] {
    for (VariableState *variable : hoistedHere)
      hoisted.erase(variable);
  });
  try {
    builder.setNode(node.name);
    if (node.role >= Role::ControlFlow)
      for (VariableState *variable : node.reads)
        if (!node.assigns.contains(variable) && !hoisted.contains(variable)) {
          Expr value = read(*variable);
          hoisted[variable] = value;
          hoistedHere.push_back(variable);
        }

    Site site = {*this, builder, node, {}, {}};
    for (TensorState *operand : node.operands)
      site.operands.push_back(lookUp(operand));
    for (Size size : node.sizes)
      site.sizes.push_back(resolve(*node.graph, size));
    Exprs results = node.build(site);
    if (node.results.empty())
      for (Expr result : results)
        node.results.push_back(
            {&node, result.getDType(), Sizes(result.getShape())});
    for (auto [tensor, value] : llvm::zip_equal(node.results, results))
      define(tensor, value);
  } catch (const build::BuildError &error) {
    rethrow(escapeUnprintable(node.name) + ": " + error.what());
  }
}

Exprs Assembly::add(Body &body, ArrayRef<Expr> arguments) {
  if (body.function)
    for (Expr value : arguments)
      body.arguments.push_back(
          {body.owner, value.getDType(), Sizes(value.getShape())});
  for (auto [tensor, value] : llvm::zip_equal(body.arguments, arguments))
    define(tensor, value);

  if (body.function)
    recordBody(body);
  else
    for (Node *node : body.nodes)
      add(*node);
  builder.setNode(body.owner->name);
  return llvm::map_to_vector(
      body.results, [&](TensorState *result) { return lookUp(result); });
}

Exprs Site::addBody(size_t index, ArrayRef<Expr> arguments) const {
  return assembly.add(node.bodies[index], arguments);
}

} // namespace kiln::graph::detail
