//===- MinimumCut.h - Splitting nodes into two sides ----------------------===//

#ifndef KILN_DIALECTS_KILN_PLACEMENT_MINIMUMCUT_H
#define KILN_DIALECTS_KILN_PLACEMENT_MINIMUMCUT_H

#include "kiln/Support/LLVM.h"

#include <vector>

namespace kiln {

/// Puts each node on the source's side or the sink's, at the least cost.
class MinimumCut {
public:
  /// Nodes are counted from 0.
  size_t addNode();
  /// Adds to what `node` costs on each side.
  void addCosts(size_t node, double onSourceSide, double onSinkSide) {
    excess[node] += onSinkSide - onSourceSide;
  }
  /// Rules out that these two nodes are on these sides at once.
  void forbid(size_t onSourceSide, size_t onSinkSide);

  void solve();
  bool isOnSourceSide(size_t node) const { return levels[node] != kUnreached; }

private:
  static constexpr size_t kUnreached = SIZE_MAX;

  /// Arc `i ^ 1` is the reverse of arc `i`.
  struct Arc {
    size_t target;
    double capacity;
  };

  bool findLevels();
  void drain(size_t node, std::vector<size_t> &nextArc);

  std::vector<Arc> arcs;
  std::vector<SmallVector<size_t, 4>> arcsFrom;
  /// What the source can still send to a node, or if negative, what the node
  /// can still send to the sink.
  std::vector<double> excess;
  /// Each node's distance from the source, over arcs that are not full.
  std::vector<size_t> levels;
};

} // namespace kiln

#endif // KILN_DIALECTS_KILN_PLACEMENT_MINIMUMCUT_H
