//===- SliceOps.h - Slices as Python writes them --------------------------===//

#ifndef KILN_LIB_IMPORT_TF_SLICEOPS_H
#define KILN_LIB_IMPORT_TF_SLICEOPS_H

#include "Node.h"

namespace kiln::tf {

/// `x`, with `value` broadcast into the slice that the node's masks and its
/// inputs 1 to 3 describe.
Expr updateStridedSlice(Node &node, Expr x, Expr value);

} // namespace kiln::tf

#endif // KILN_LIB_IMPORT_TF_SLICEOPS_H
