//===- Work.h - How much an op or fusion does -----------------------------===//

#ifndef KILN_CONVERSION_WORK_H
#define KILN_CONVERSION_WORK_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// The arithmetic of `op`, or of the ops of a fusion. A multiply-add is two
/// operations, and any elementwise op is one. Integers count only in matmuls
/// and convolutions.
Dim countFlops(Operation *op);

/// Gives `launches`, which together do `fusion`, the attributes for a profile.
void describeWork(FusionOp fusion, ArrayRef<Operation *> launches);

} // namespace kiln

#endif // KILN_CONVERSION_WORK_H
