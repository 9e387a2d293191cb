//===- Recompute.h - Trading time for memory ------------------------------===//

#ifndef KILN_DIALECTS_KILN_AUTODIFF_RECOMPUTE_H
#define KILN_DIALECTS_KILN_AUTODIFF_RECOMPUTE_H

#include "Kiln/IR/KilnOps.h"

namespace kiln::autodiff {

/// Makes the ops `backward` compute most of what they read from the ops
/// `forward` again, shortly before they need it. Both are in one block and in
/// order, and `forward` has only pure ops with one result and no region.
void recomputeActivations(ArrayRef<Operation *> forward,
                          ArrayRef<Operation *> backward);

} // namespace kiln::autodiff

#endif // KILN_DIALECTS_KILN_AUTODIFF_RECOMPUTE_H
