//===- Tracer.cpp - What the makers of a Dataflow share -------------------===//

#include "Tracer.h"

#include "Kiln/IR/Backward.h"

#include "llvm/ADT/StringExtras.h"

using namespace kiln;
using namespace kiln::inspect;
using mlir::func::FuncOp;

std::string Dataflow::getPath(size_t group) const {
  std::string path;
  for (; group != 0; group = groups[group].parent)
    path = groups[group].name + (path.empty() ? "" : "/") + path;
  return path;
}

static void addEdge(SmallVectorImpl<Edge> &edges, const Edge &edge) {
  if (llvm::none_of(edges, [&](const Edge &other) {
        return other.source == edge.source && other.role == edge.role;
      }))
    edges.push_back(edge);
}

static void addNames(SmallVectorImpl<std::string> &names,
                     ArrayRef<std::string> more) {
  constexpr size_t kPlenty = 24;
  for (const std::string &name : more)
    if (names.size() < kPlenty && !llvm::is_contained(names, name))
      names.push_back(name);
}

void Origin::add(const Origin &other) {
  for (const Edge &edge : other.edges)
    addEdge(edges, edge);
  for (const Dataflow::Weight &weight : other.weights)
    if (llvm::none_of(weights, [&](const Dataflow::Weight &own) {
          return own.tensor.name == weight.tensor.name;
        }))
      weights.push_back(weight);
  addNames(folded, other.folded);
}

Kind inspect::classify(StringRef name) {
  std::string lower = name.lower();
  auto hasAny = [&](std::initializer_list<StringRef> words) {
    return llvm::any_of(
        words, [&](StringRef word) { return StringRef(lower).contains(word); });
  };
  if (hasAny({"dot", "conv", "matmul", "gemm", "attention", "winograd"}) &&
      !hasAny({"convert"}))
    return Kind::Contraction;
  if (hasAny({"reduce", "pool", "norm", "softmax", "cumulate", "sort"}))
    return Kind::Reduction;
  if (hasAny({"broadcast", "reshape", "transpose", "slice", "concat", "pad",
              "gather", "scatter", "pack", "copy", "memcpy", "write"}))
    return Kind::Movement;
  return Kind::Elementwise;
}

TensorSpec inspect::getSpec(TensorType type, StringRef name) {
  return {name.str(), type.getDType(), Shape(type.getShape())};
}

Tracer::Tracer(const Outline &outline) {
  for (const Outline::Node &node : outline.nodes)
    if (node.role == Outline::Node::Op)
      nodes.try_emplace(node.name, &node);
}

void Tracer::forEachEntry(mlir::ModuleOp module, StringRef only,
                          function_ref<void(FuncOp)> trace) {
  auto entries =
      llvm::filter_to_vector(module.getOps<FuncOp>(), [&](FuncOp op) {
        return op.isPublic() && (only.empty() || op.getName() == only);
      });
  for (FuncOp entry : entries) {
    if (entries.size() > 1)
      base = getGroup(0, entry.getName(), /*isControl=*/true);
    trace(entry);
  }
}

StringRef Tracer::getSourceOp(StringRef node) const {
  const Outline::Node *found = nodes.lookup(node);
  StringRef op = found ? StringRef(found->op) : "";
  // A branch or loop is a frame. Its name would mislead on the ops around that.
  StringRef plain = op;
  plain.consume_front("Stateless");
  return llvm::is_contained({"If", "Case", "Loop", "Scan", "While"}, plain)
             ? ""
             : op;
}

/// The scopes around `node`, and last its own name.
Tracer::Path Tracer::getScopes(StringRef node) const {
  constexpr int kDeepest = 24;
  const Outline::Node *found = nodes.lookup(node);
  std::string whole = found && !found->scope.empty()
                          ? found->scope + "/" + node.str()
                          : node.str();
  SmallVector<StringRef> parts;
  StringRef(whole).split(parts, '/', kDeepest, /*KeepEmpty=*/false);
  Path path;
  // TensorFlow puts a call around each function, which tells nothing.
  for (StringRef part : parts)
    if (!part.contains("PartitionedCall") || part.data() == parts.back().data())
      path.push_back(part.str());
  if (path.empty())
    path.push_back(node.str());
  return path;
}

size_t Tracer::getGroup(size_t parent, StringRef name, bool isControl) {
  auto [it, isNew] =
      groups.try_emplace({parent, name.str(), isControl}, flow.groups.size());
  if (isNew)
    flow.groups.push_back({name.str(), parent, isControl});
  return it->second;
}

size_t Tracer::addUnscoped(StringRef name, Kind kind) {
  Vertex &vertex = flow.vertices.emplace_back();
  vertex.kind = kind;
  vertex.group = base;
  vertex.name = name;
  return flow.vertices.size() - 1;
}

size_t Tracer::addVertex(StringRef node, bool isBackward, Kind kind) {
  Path path = getScopes(node);
  size_t index = addUnscoped(path.pop_back_val(), kind);
  Vertex &vertex = flow.vertices[index];
  vertex.isBackward = isBackward;
  if (!node.empty())
    vertex.node = (isBackward ? kGradientScope.str() : "") + node.str();
  if (isBackward && entered.empty())
    vertex.group = getGroup(base, kGradientScope.drop_back(), false);
  auto *first =
      std::mismatch(path.begin(), path.end(), entered.begin(), entered.end())
          .first;
  for (const std::string &scope : llvm::make_range(first, path.end()))
    vertex.group = getGroup(vertex.group, scope, /*isControl=*/false);
  return index;
}

size_t Tracer::addControl(Operation *op, StringRef title,
                          std::optional<Dim> trips) {
  StringRef node = getNodeName(op->getLoc());
  size_t index = addVertex(node, isBackward(op->getLoc()), Kind::Control);
  Vertex &vertex = flow.vertices[index];
  vertex.ops = {title.str()};
  if (trips) {
    SmallVector<StringRef> symbols;
    trips->collectSymbols(symbols);
    for (StringRef symbol : symbols)
      if (binders.contains(symbol))
        addEdge(vertex.inputs, {binders.at(symbol), std::nullopt, Edge::Order});
    // The compiler numbers the symbols that it makes up.
    if (!StringRef(trips->str()).contains('#'))
      vertex.ops.front() += " × " + trips->str();
  }
  flow.groups.push_back(
      {vertex.name.empty() ? op->getName().stripDialect().str() : vertex.name,
       vertex.group, /*isControl=*/true});
  vertex.group = flow.groups.size() - 1;
  controlScopes[index] = getScopes(node);
  return index;
}

void Tracer::traceRegion(size_t control, StringRef region,
                         function_ref<void()> trace) {
  size_t group = flow.vertices[control].group;
  if (!region.empty())
    group = getGroup(group, region, /*isControl=*/true);
  // These are the scopes that the TensorFlow importer gives to regions.
  Path scopes = controlScopes.at(control);
  scopes.push_back(region.empty() ? "body" : region.str());
  std::swap(base, group);
  std::swap(entered, scopes);
  size_t first = flow.vertices.size();
  trace();
  base = group;
  entered = std::move(scopes);
  // What reads nothing of its region would seem to run regardless.
  for (Vertex &vertex : llvm::drop_begin(flow.vertices, first))
    if (llvm::none_of(vertex.inputs, [&](const Edge &edge) {
          return edge.role != Edge::Back &&
                 (edge.source >= first || edge.source == control);
        }))
      vertex.inputs.push_back({control, std::nullopt, Edge::Order});
}

void Tracer::connect(const Origin &origin, size_t target, Edge::Role role) {
  Vertex &vertex = flow.vertices[target];
  for (const Edge &edge : origin.edges)
    if ((edge.source != target || role == Edge::Back) &&
        connected.insert({target, edge.source, role}).second)
      vertex.inputs.push_back({edge.source, edge.tensor, role});
  for (const Dataflow::Weight &weight : origin.weights)
    if (weighted.emplace(target, weight.tensor.name).second)
      vertex.weights.push_back(weight);
  addNames(vertex.merged, origin.folded);
  llvm::erase(vertex.merged, vertex.node);
}

void Tracer::join(Origin &origin, const Origin &other) {
  origin.add(other);
  if (!origin.isCrowded())
    return;
  size_t index = addUnscoped("", Kind::Movement);
  flow.vertices[index].ops = {"yield"};
  connect(origin, index);
  Edge edge = {index, origin.edges.empty() ? std::nullopt
                                           : origin.edges.front().tensor};
  origin = {{edge}, {}, {}};
}

Dataflow inspect::traceOutline(const Outline &outline) {
  Tracer tracer(outline);
  std::vector<Origin> origins;
  for (const Outline::Node &node : outline.nodes) {
    Origin &origin = origins.emplace_back();
    if (node.role == Outline::Node::Constant && node.isSupported) {
      origin.folded = {node.name};
      continue;
    }
    size_t index = node.role == Outline::Node::Input
                       ? tracer.addUnscoped(node.name, Kind::Input)
                   : node.role == Outline::Node::Output
                       ? tracer.addUnscoped(node.name, Kind::Output)
                       : tracer.addVertex(node.name, /*isBackward=*/false,
                                          node.isSupported ? classify(node.op)
                                                           : Kind::Unsupported);
    if (!node.op.empty() && node.role != Outline::Node::Input)
      tracer[index].ops = {node.op};
    origin.edges = {{index, std::nullopt}};
  }
  for (auto [node, origin] : llvm::zip_equal(outline.nodes, origins))
    if (!origin.edges.empty())
      for (size_t input : node.inputs)
        tracer.connect(origins[input], origin.edges.front().source);
  return std::move(tracer.flow);
}
