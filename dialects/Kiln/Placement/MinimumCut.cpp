//===- MinimumCut.cpp - Splitting nodes into two sides --------------------===//
//
// Dinic's maximum flow, with no recursion, since graphs may be very deep.
//
//===----------------------------------------------------------------------===//

#include "Kiln/Placement/MinimumCut.h"

#include "llvm/ADT/STLExtras.h"

#include <limits>

using namespace kiln;

/// Less than this is what rounding has left of a capacity that is used up.
static constexpr double kEmpty = 1e-9;

size_t MinimumCut::addNode() {
  arcsFrom.emplace_back();
  excess.push_back(0);
  return excess.size() - 1;
}

void MinimumCut::forbid(size_t onSourceSide, size_t onSinkSide) {
  arcsFrom[onSourceSide].push_back(arcs.size());
  arcs.push_back({onSinkSide, std::numeric_limits<double>::infinity()});
  arcsFrom[onSinkSide].push_back(arcs.size());
  arcs.push_back({onSourceSide, 0});
}

/// Returns whether the sink can be reached.
bool MinimumCut::findLevels() {
  levels.assign(excess.size(), kUnreached);
  std::vector<size_t> queue;
  for (auto [node, amount] : llvm::enumerate(excess))
    if (amount > kEmpty)
      levels[queue.emplace_back(node)] = 0;
  bool reachesSink = false;
  for (size_t next = 0; next < queue.size(); ++next) {
    size_t node = queue[next];
    reachesSink |= excess[node] < -kEmpty;
    for (size_t arc : arcsFrom[node])
      if (arcs[arc].capacity > kEmpty && levels[arcs[arc].target] == kUnreached)
        levels[queue.emplace_back(arcs[arc].target)] = levels[node] + 1;
  }
  return reachesSink;
}

/// Sends what `start` has along shortest paths, until none is left or open.
void MinimumCut::drain(size_t start, std::vector<size_t> &nextArc) {
  SmallVector<size_t> path;
  while (excess[start] > kEmpty) {
    size_t node = path.empty() ? start : arcs[path.back()].target;
    if (excess[node] < -kEmpty) {
      double flow = std::min(excess[start], -excess[node]);
      for (size_t arc : path)
        flow = std::min(flow, arcs[arc].capacity);
      for (size_t arc : path) {
        arcs[arc].capacity -= flow;
        arcs[arc ^ 1].capacity += flow;
      }
      excess[start] -= flow;
      excess[node] += flow;
      path.clear();
    } else if (nextArc[node] < arcsFrom[node].size()) {
      size_t arc = arcsFrom[node][nextArc[node]];
      if (arcs[arc].capacity > kEmpty &&
          levels[arcs[arc].target] == levels[node] + 1)
        path.push_back(arc);
      else
        ++nextArc[node];
    } else if (path.empty()) {
      return;
    } else {
      ++nextArc[arcs[path.pop_back_val() ^ 1].target];
    }
  }
}

void MinimumCut::solve() {
  while (findLevels()) {
    std::vector<size_t> nextArc(excess.size());
    for (size_t node = 0; node < excess.size(); ++node)
      drain(node, nextArc);
  }
}
