//===- Nodes.h - The model's nodes among the ops --------------------------===//

#ifndef KILN_DIALECTS_KILN_DEBUG_NODES_H
#define KILN_DIALECTS_KILN_DEBUG_NODES_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// Whether anything but the node that computes `value`, and that node's
/// gradient, uses it. In IR that names no nodes, each op is one.
bool leavesItsNode(Value value);

/// Whether each element that `op` gives is one of an operand's, unchanged.
bool onlyMovesElements(Operation *op);

/// "FILE:LINE:COLUMN", or "" if `location` has no place in a file.
std::string getFilePlace(Location location);

/// "[1, 0, 2]", for the element at `index` in row-major order.
std::string describePosition(ArrayRef<int64_t> shape, int64_t index);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_DEBUG_NODES_H
