//===- Tracer.h - What the makers of a Dataflow share ---------------------===//

#ifndef KILN_LIB_INSPECT_TRACER_H
#define KILN_LIB_INSPECT_TRACER_H

#include "kiln/Inspect/Dataflow.h"

#include "llvm/ADT/DenseSet.h"

#include <set>

namespace kiln::inspect {

using Kind = Dataflow::Kind;
using Edge = Dataflow::Edge;
using Vertex = Dataflow::Vertex;

/// Where a tensor comes from. After a branch there may be several edges.
struct Origin {
  void add(const Origin &other);
  /// Whether it is too large to be copied from op to op along a chain.
  bool isCrowded() const {
    constexpr size_t kMost = 64;
    return edges.size() + weights.size() > kMost;
  }

  SmallVector<Edge, 0> edges;
  SmallVector<Dataflow::Weight, 0> weights;
  /// The source nodes on the way that have no vertex.
  SmallVector<std::string, 0> folded;
};

/// The kind of an op or a kernel that is called `name`.
Kind classify(StringRef name);

TensorSpec getSpec(TensorType type, StringRef name = "");

class Tracer {
public:
  explicit Tracer(const Outline &outline);

  /// Calls `trace` for `only`, or for each entry within a group of its name.
  void forEachEntry(mlir::ModuleOp module, StringRef only,
                    function_ref<void(mlir::func::FuncOp)> trace);

  /// Adds a vertex in the scope of `node`, within the current region.
  size_t addVertex(StringRef node, bool isBackward, Kind kind);
  /// The same for an input, output or transfer, which is in no scope.
  size_t addUnscoped(StringRef name, Kind kind);

  /// Adds a branch or loop, and returns the vertex that steers it.
  size_t addControl(Operation *op, StringRef title,
                    std::optional<Dim> trips = std::nullopt);
  /// Makes the vertices that `trace` adds lie in the group of `control`, or in
  /// the part `region` of that.
  void traceRegion(size_t control, StringRef region,
                   function_ref<void()> trace);

  void connect(const Origin &origin, size_t target,
               Edge::Role role = Edge::Data);
  /// Adds `other` to `origin`, after a branch. If that leaves it crowded, a new
  /// vertex stands for all that it had.
  void join(Origin &origin, const Origin &other);

  /// The model's type for `node`, or "".
  StringRef getSourceOp(StringRef node) const;

  Vertex &operator[](size_t index) { return flow.vertices[index]; }
  Dataflow flow;
  /// The vertex that sets each size that depends on data.
  llvm::StringMap<size_t> binders;

private:
  using Path = SmallVector<std::string>;

  Path getScopes(StringRef node) const;
  size_t getGroup(size_t parent, StringRef name, bool isControl);

  llvm::StringMap<const Outline::Node *> nodes;
  std::map<std::tuple<size_t, std::string, bool>, size_t> groups;
  /// The group of the current region, and the scopes that it lies in already.
  size_t base = 0;
  Path entered;
  DenseMap<size_t, Path> controlScopes;
  /// What `connect` has given each vertex: sources in their roles, and weights.
  llvm::DenseSet<std::tuple<size_t, size_t, unsigned>> connected;
  std::set<std::pair<size_t, std::string>> weighted;
};

} // namespace kiln::inspect

#endif // KILN_LIB_INSPECT_TRACER_H
