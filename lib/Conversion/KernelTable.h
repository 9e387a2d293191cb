//===- KernelTable.h - The kernels of a module ----------------------------===//

#ifndef KILN_LIB_CONVERSION_KERNELTABLE_H
#define KILN_LIB_CONVERSION_KERNELTABLE_H

#include "Kiln/IR/KilnOps.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

/// Turns fusions into kernels, each of which is in the module once.
class KernelTable {
public:
  explicit KernelTable(mlir::ModuleOp module) : symbols(module) {}

  /// Emits the launches that compute `fusion` from `inputs` into `output`.
  LogicalResult emitLaunches(OpBuilder &builder, FusionOp fusion,
                             ValueRange inputs, Value output);

private:
  /// Adds `kernel` under a name made from `stem`, unless an equal one is there.
  mlir::StringAttr insert(mlir::OwningOpRef<mlir::func::FuncOp> kernel,
                          StringRef stem);

  mlir::SymbolTable symbols;
  DenseMap<llvm::hash_code, SmallVector<mlir::func::FuncOp, 1>> byHash;
  int64_t count = 0;
};

} // namespace kiln

#endif // KILN_LIB_CONVERSION_KERNELTABLE_H
