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

  /// Must come before any fusion that this has seen is erased.
  void forgetFusions() { lowered.clear(); }

private:
  struct Launch {
    mlir::StringAttr kernel;
    /// Arguments of the fusion's body, and splats.
    SmallVector<Value> inputs;
    Shape sizes;
    SmallVector<int64_t> reusable;
  };
  struct Lowered {
    FusionOp fusion;
    SmallVector<Launch, 0> launches;
  };

  Lowered lower(FusionOp fusion);
  /// Adds `kernel` under a name made from `stem`, unless an equal one is there.
  mlir::StringAttr insert(mlir::OwningOpRef<mlir::func::FuncOp> kernel,
                          StringRef stem);
  /// A buffer with the one element of `splat`.
  Value storeScalar(OpBuilder &builder, ConstantOp splat);

  mlir::SymbolTable symbols;
  KernelFamilies families;
  /// By their hashes, so that a repeated layer is lowered once.
  DenseMap<llvm::hash_code, Lowered> lowered;
  DenseMap<llvm::hash_code, SmallVector<mlir::func::FuncOp, 1>> byHash;
  DenseMap<mlir::Attribute, std::string> scalarKeys;
  int64_t count = 0;
};

} // namespace kiln

#endif // KILN_LIB_CONVERSION_KERNELTABLE_H
