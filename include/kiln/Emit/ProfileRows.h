//===- ProfileRows.h - The kernels that a profile lists -------------------===//

#ifndef KILN_EMIT_PROFILEROWS_H
#define KILN_EMIT_PROFILEROWS_H

#include "kiln/Support/LLVM.h"

#include "mlir/IR/BuiltinOps.h"

#include <string>

namespace kiln {

/// As `kiln_abi_profile_row`.
struct ProfileRow {
  std::string entry, kernel, shape, nodes;
};
using ProfileRows = SmallVector<ProfileRow, 0>;

/// Gives a row to each fusion, copy and call of a planned module, which makes
/// the host's code time them. `kiln-to-sched` must have been asked to profile.
ProfileRows assignProfileRows(mlir::ModuleOp module);

} // namespace kiln

#endif // KILN_EMIT_PROFILEROWS_H
