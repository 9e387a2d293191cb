//===- SimplifyLoops.cpp - Orders, drops and merges a nest's loops --------===//

#include "Nest.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace kiln;

static bool hasPosition(const Node &node) {
  return node.kind <= Node::Kind::Gather;
}

/// The loops that must stay as they are, because strides do not describe them.
static llvm::BitVector findPinnedLoops(const Nest &nest) {
  llvm::BitVector pinned(nest.sizes.size());
  for (const auto &node : nest.nodes) {
    if (node->kind == Node::Kind::Tiles)
      pinned.set();
    if (node->panelAxis)
      pinned.set(node->panelAxis->loop);
    for (const PaddedAxis &axis : node->paddedAxes)
      pinned.set(axis.outputLoop).set(axis.tapLoop);
  }
  return pinned;
}

void kiln::simplifyLoops(Nest &nest, ArrayRef<int64_t> reduces,
                         bool keepsLast) {
  llvm::BitVector pinned = findPinnedLoops(nest);
  bool isPadded = llvm::any_of(
      nest.nodes, [](const auto &node) { return !node->paddedAxes.empty(); });
  auto stepsAsOne = [&](int64_t outer, int64_t inner) {
    return !pinned[outer] && !pinned[inner] &&
           llvm::all_of(nest.nodes, [&](const auto &node) {
             return !hasPosition(*node) ||
                    node->strides[outer] ==
                        node->strides[inner] * nest.sizes[inner];
           });
  };

  // Each new loop has the strides of the innermost old loop in it, or none.
  Shape sizes;
  SmallVector<int64_t> innermost;
  auto addLoops = [&](ArrayRef<int64_t> loops) {
    size_t first = sizes.size();
    for (int64_t loop : loops) {
      if (nest.sizes[loop] == 1 && !pinned[loop])
        continue;
      if (sizes.size() > first && stepsAsOne(innermost.back(), loop)) {
        sizes.back() = sizes.back() * nest.sizes[loop];
        innermost.back() = loop;
      } else {
        sizes.push_back(nest.sizes[loop]);
        innermost.push_back(loop);
      }
    }
    // The generators need a last loop, and run it without looking for padding.
    if (sizes.size() == first ||
        (isPadded && innermost.back() != loops.back())) {
      sizes.push_back(1);
      innermost.push_back(-1);
    }
  };
  addLoops(llvm::filter_to_vector(
      llvm::seq(std::ssize(nest.sizes)),
      [&](int64_t loop) { return !llvm::is_contained(reduces, loop); }));
  nest.parallelCount = std::ssize(sizes);
  if (llvm::any_of(nest.nodes, [](const auto &node) {
        return node->kind == Node::Kind::Reduction;
      }))
    addLoops(reduces.drop_back(keepsLast));
  if (keepsLast)
    addLoops(reduces.back());

  auto renumber = [&](int64_t &loop) {
    loop = llvm::find(innermost, loop) - innermost.begin();
  };
  for (auto &node : nest.nodes) {
    if (!hasPosition(*node))
      continue;
    node->strides = llvm::map_to_vector<4>(innermost, [&](int64_t loop) {
      return loop < 0 ? Dim(0) : node->strides[loop];
    });
    if (node->panelAxis)
      renumber(node->panelAxis->loop);
    for (PaddedAxis &axis : node->paddedAxes) {
      renumber(axis.outputLoop);
      renumber(axis.tapLoop);
    }
  }
  nest.sizes = std::move(sizes);
}
