//===- TraceGraph.cpp - The Dataflow of the kiln dialect ------------------===//

#include "Tracer.h"

#include "Kiln/IR/Backward.h"
#include "Kiln/IR/Contractions.h"
#include "kiln/Conversion/Work.h"

using namespace kiln;
using namespace kiln::inspect;

namespace {
class GraphTracer : public Tracer {
public:
  GraphTracer(const Outline &outline, Grain grain)
      : Tracer(outline), grain(grain) {}

  void traceEntry(mlir::func::FuncOp entry);

private:
  /// The vertex of each source node, or of its gradient, in one block.
  using Owners = llvm::StringMap<size_t>;

  void traceBlock(mlir::Block &block);
  bool tryFold(Operation *op);
  void traceOp(Operation *op, Owners &owners);
  void describe(Operation *op, Vertex &vertex);
  void traceBranch(IfOp op);
  void traceLoop(Operation *op, size_t control, size_t firstResult,
                 size_t carried);

  void define(ValueRange values, size_t vertex);
  void connectAll(ValueRange values, size_t vertex,
                  Edge::Role role = Edge::Data);

  Grain grain;
  DenseMap<Value, Origin> origins;
};
} // namespace

void GraphTracer::define(ValueRange values, size_t vertex) {
  for (Value value : values)
    origins[value].edges = {{vertex, getSpec(getTensorType(value))}};
}

void GraphTracer::connectAll(ValueRange values, size_t vertex,
                             Edge::Role role) {
  for (Value value : values)
    connect(origins[value], vertex, role);
}

/// Makes the readers of `op` read what it does, if it needs no vertex.
bool GraphTracer::tryFold(Operation *op) {
  if (op->getNumResults() != 1 || isa<FusionOp>(op))
    return isa<RequireOp>(op);
  Origin origin;
  TensorType type = getTensorType(op->getResult(0));
  if (auto weight = dyn_cast<WeightOp>(op))
    origin.weights = {{getSpec(type, weight.getKey())}};
  if (auto read = dyn_cast<ReadOp>(op))
    origin.weights = {{getSpec(type, read.getVariable()), /*isVariable=*/true}};
  for (Value operand : op->getOperands()) {
    origin.add(origins[operand]);
    if (origin.isCrowded())
      return false;
  }

  if (op->getNumOperands() > 0) {
    bool isConstant = origin.edges.empty() &&
                      llvm::none_of(origin.weights, [](const auto &weight) {
                        return weight.isVariable;
                      });
    if (grain == Grain::AllNodes ||
        !(isConstant || isView(op) || isa<OpaqueOp, StopGradientOp>(op)))
      return false;
    // A node's result is what its last view makes of it.
    std::string node = getScopedNodeName(op->getLoc());
    if (origin.edges.size() == 1 && !node.empty() &&
        (*this)[origin.edges.front().source].node == node)
      origin.edges.front().tensor = getSpec(type);
    else if (!node.empty())
      origin.add({{}, {}, {node}});
  }
  origins[op->getResult(0)] = std::move(origin);
  return true;
}

void GraphTracer::describe(Operation *op, Vertex &vertex) {
  if (auto fusion = dyn_cast<FusionOp>(op)) {
    for (Operation &inner : fusion.getBody()->without_terminator())
      if (inner.getNumOperands() > 0 && !isView(&inner) &&
          !isPartOfLoad(&inner))
        describe(&inner, vertex);
    if (vertex.ops.empty())
      vertex.ops = {"copy"};
    return;
  }
  StringRef name = op->getName().stripDialect();

  vertex.flops = vertex.flops + countFlops(op);
  if (std::string node = getScopedNodeName(op->getLoc());
      !node.empty() && node != vertex.node &&
      !llvm::is_contained(vertex.merged, node))
    vertex.merged.push_back(node);
  if (StringRef own = getSourceOp(getNodeName(op->getLoc()));
      !own.empty() && grain != Grain::Fusions && !isa<GradientOp>(op))
    name = own;
  else if (isView(op) && !vertex.ops.empty())
    return;
  // The model's own type says more than that of a check on its indices.
  Kind kind = classify(name);
  vertex.kind =
      std::max(vertex.kind, kind != Kind::Elementwise
                                ? kind
                                : classify(op->getName().stripDialect()));
  if (!llvm::is_contained(vertex.ops, name))
    vertex.ops.push_back(name.str());
}

void GraphTracer::traceOp(Operation *op, Owners &owners) {
  auto write = dyn_cast<WriteOp>(op);
  if (write && grain != Grain::AllNodes) {
    ArrayRef<Edge> sources = origins[write.getValue()].edges;
    for (const Edge &edge : sources)
      (*this)[edge.source].writes.push_back(write.getVariable().str());
    if (!sources.empty())
      return;
  }
  Location location = op->getLoc();
  std::string key = getScopedNodeName(location);
  bool isShared =
      !key.empty() && grain != Grain::Fusions && !isa<GradientOp>(op);
  size_t index = isShared && owners.contains(key)
                     ? owners.at(key)
                     : addVertex(getNodeName(location), isBackward(location),
                                 Kind::Movement);
  if (isShared)
    owners[key] = index;
  Vertex &vertex = (*this)[index];
  describe(op, vertex);
  if (write)
    vertex.writes.push_back(write.getVariable().str());
  if (auto bind = dyn_cast<BindOp>(op))
    binders[bind.getSymbol()] = index;
  if (isa<FusionOp>(op))
    vertex.device = getDevice(location);
  connectAll(op->getOperands(), index);
  define(op->getResults(), index);
}

void GraphTracer::traceBranch(IfOp op) {
  size_t control = addControl(op, "if");
  connectAll(op.getCondition(), control);
  for (int side : {0, 1}) {
    mlir::Block *block = op.getBody(side);
    traceRegion(control, side ? "else" : "then", [&] {
      size_t count = flow.vertices.size();
      traceBlock(*block);
      // A side that only passes tensors on is still to be seen.
      std::optional<size_t> pass;
      if (flow.vertices.size() == count && op.getNumResults() > 0) {
        pass = addUnscoped("", Kind::Movement);
        (*this)[*pass].ops = {"yield"};
        connectAll(block->back().getOperands(), *pass);
      }
      for (auto [result, yielded] :
           llvm::zip(op.getResults(), block->back().getOperands())) {
        Origin origin = origins[yielded];
        if (pass || origin.edges.empty())
          origin = {{{pass.value_or(control), getSpec(getTensorType(result))}},
                    {},
                    {}};
        join(origins[result], origin);
      }
    });
  }
}

/// The body yields the results from `firstResult` on, and all that it yields up
/// to the end of the `carried` ones decides the next trip.
void GraphTracer::traceLoop(Operation *op, size_t control, size_t firstResult,
                            size_t carried) {
  connectAll(op->getOperands(), control);
  mlir::Block &body = op->getRegion(0).front();
  define(body.getArguments(), control);
  traceRegion(control, "", [&] { traceBlock(body); });
  ValueRange yielded = body.back().getOperands();
  for (Value value : yielded.take_front(firstResult + carried))
    if (!isa<mlir::BlockArgument>(value))
      connectAll(value, control, Edge::Back);
  for (auto [result, value] :
       llvm::zip(op->getResults(), yielded.drop_front(firstResult))) {
    Origin origin = origins[value];
    if (origin.edges.empty())
      origin.edges = {{control, std::nullopt}};
    for (Edge &edge : origin.edges)
      edge.tensor = getSpec(getTensorType(result));
    origins[result] = std::move(origin);
  }
}

void GraphTracer::traceBlock(mlir::Block &block) {
  Owners owners;
  for (Operation &op : block.without_terminator()) {
    if (auto branch = dyn_cast<IfOp>(op))
      traceBranch(branch);
    else if (auto loop = dyn_cast<WhileOp>(op))
      traceLoop(loop, addControl(loop, "while"), 1, loop.getInits().size());
    else if (auto scan = dyn_cast<ScanOp>(op))
      traceLoop(scan, addControl(scan, "scan", scan.getLength()), 0,
                scan.getInits().size());
    else if (!tryFold(&op))
      traceOp(&op, owners);
    // What a node does after its branch or loop is a vertex of its own.
    if (isa<IfOp, WhileOp, ScanOp, GradientOp>(op))
      owners.erase(getScopedNodeName(op.getLoc()));
  }
}

void GraphTracer::traceEntry(mlir::func::FuncOp entry) {
  Signature signature = getSignature(entry);
  for (auto [input, value] : llvm::zip(signature.inputs, entry.getArguments()))
    define(value, addUnscoped(input.name, Kind::Input));
  traceBlock(entry.front());
  for (auto [output, value] :
       llvm::zip(signature.outputs, entry.front().back().getOperands())) {
    for (Edge &edge : origins[value].edges)
      edge.tensor = output;
    connectAll(value, addUnscoped(output.name, Kind::Output));
  }
}

Dataflow inspect::traceGraph(mlir::ModuleOp module, StringRef entry,
                             const Outline &outline, Grain grain) {
  GraphTracer tracer(outline, grain);
  tracer.forEachEntry(module, entry,
                      [&](mlir::func::FuncOp op) { tracer.traceEntry(op); });
  return std::move(tracer.flow);
}
