//===- DeadOps.cpp - Erasing unused ops -----------------------------------===//

#include "Kiln/IR/DeadOps.h"

#include "mlir/IR/Iterators.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

using mlir::Operation;

void kiln::eraseDeadOps(mlir::func::FuncOp function) {
  // Only an op's walk, not a region's, visits the outermost block in reverse.
  function->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>(
      [&](Operation *op) {
        if (op != function && mlir::isOpTriviallyDead(op))
          op->erase();
      });
}
