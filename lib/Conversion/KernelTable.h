//===- KernelTable.h - The kernels of a module ----------------------------===//

#ifndef KILN_LIB_CONVERSION_KERNELTABLE_H
#define KILN_LIB_CONVERSION_KERNELTABLE_H

#include "KernelFamilies.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

/// Turns fusions into kernels, each of which is in the module once.
class KernelTable {
public:
  KernelTable(mlir::ModuleOp module, int64_t maxVariants)
      : symbols(module), families(maxVariants) {}

  /// Emits and returns the launches that compute `fusion` from `inputs` into
  /// `output`. They are next to each other.
  FailureOr<SmallVector<Operation *>> emitLaunches(OpBuilder &builder,
                                                   FusionOp fusion,
                                                   ValueRange inputs,
                                                   Value output);

private:
  /// Adds `kernel` under a name made from `stem`, unless an equal one is there.
  mlir::StringAttr insert(mlir::OwningOpRef<mlir::func::FuncOp> kernel,
                          StringRef stem);
  /// A buffer with the one element of `splat`.
  Value storeScalar(OpBuilder builder, ConstantOp splat);

  mlir::SymbolTable symbols;
  KernelFamilies families;
  DenseMap<llvm::hash_code, SmallVector<mlir::func::FuncOp, 1>> byHash;
  DenseMap<mlir::Attribute, std::string> scalarKeys;
  int64_t count = 0;
};

} // namespace kiln

#endif // KILN_LIB_CONVERSION_KERNELTABLE_H
