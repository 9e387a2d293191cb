//===- Liveness.h - Erasing what no outcome needs -------------------------===//

#ifndef KILN_DIALECTS_KILN_TRANSFORMS_LIVENESS_H
#define KILN_DIALECTS_KILN_TRANSFORMS_LIVENESS_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// Erases all that no output, check or write depends on. Unlike `eraseDeadOps`
/// this sees that a size is never mentioned, or that a carried value feeds only
/// itself, and removes single results from branches and loops. Returns whether
/// there was any such thing.
bool eraseUnneeded(mlir::func::FuncOp function);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_TRANSFORMS_LIVENESS_H
