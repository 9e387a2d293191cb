//===- DeadOps.h - Erasing unused ops -------------------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_DEADOPS_H
#define KILN_DIALECTS_KILN_IR_DEADOPS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kiln {

/// Erases the ops, at any depth, that have no effect and no users.
void eraseDeadOps(mlir::func::FuncOp function);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_DEADOPS_H
