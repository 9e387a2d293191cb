//===- Occupancy.h - Which bytes are taken at which moments ---------------===//

#ifndef KILN_DIALECTS_SCHED_TRANSFORMS_OCCUPANCY_H
#define KILN_DIALECTS_SCHED_TRANSFORMS_OCCUPANCY_H

#include "llvm/ADT/AddressRanges.h"

#include <vector>

namespace kiln::sched {

/// Finds room for buffers without looking at each that is live at the same
/// time. It is a segment tree over the moments, whose nodes hold merged ranges
/// of bytes, so a stack of any number of buffers is one range.
class Occupancy {
public:
  explicit Occupancy(size_t momentCount);

  /// Takes the lowest `bytes` that are free in the moments [begin, end), and
  /// returns their offset. If very many gaps are too small, it goes above all.
  uint64_t takeLowest(size_t begin, size_t end, uint64_t bytes);

private:
  /// The bytes that are taken in all of a node's moments, and in any of them.
  /// Both leave out the buffers that span all of a larger node.
  struct Node {
    llvm::AddressRanges always, sometimes;
  };

  /// The root is node 1, and the children of node `i` are `2i` and `2i + 1`.
  size_t leafCount;
  std::vector<Node> nodes;
};

} // namespace kiln::sched

#endif // KILN_DIALECTS_SCHED_TRANSFORMS_OCCUPANCY_H
