//===- Kernel.h - A kernel function under construction --------------------===//

#ifndef KILN_LIB_CONVERSION_KERNEL_H
#define KILN_LIB_CONVERSION_KERNEL_H

#include "Nest.h"

#include "Kiln/IR/Winograd.h"

#include "mlir/IR/OwningOpRef.h"

namespace kiln {

/// Owns a function that is not yet in a module, and adds an argument to it for
/// each buffer and symbolic size as the body comes to need them.
class Kernel {
public:
  Kernel(Location location, DType outputType);

  /// The flat memref for `buffer`, an argument of the fusion's body.
  Value getInput(Value buffer);
  Value getOutput() { return function->getArgument(inputs.size()); }

  /// A size as an index. The first is an attribute if it is a constant of at
  /// least `minimum`: upstream verifiers reject some that never matter.
  mlir::OpFoldResult getFoldedSize(Dim size, int64_t minimum = INT64_MIN + 1);
  Value getSize(Dim size);

  /// The elements of the memref `flat` that `view` describes.
  Value createView(Value flat, const StridedView &view);

  /// Ends the body and gives up the function.
  mlir::OwningOpRef<mlir::func::FuncOp> finish();

  mlir::ImplicitLocOpBuilder builder;
  /// What the launch must pass, and which of `inputs` may be its output too.
  SmallVector<Value> inputs;
  Shape sizes;
  SmallVector<int64_t> reusable;

private:
  mlir::OwningOpRef<mlir::func::FuncOp> function;
};

/// Fills `kernel` with the linalg form of `nest`.
void emitLinalg(Kernel &kernel, const Nest &nest);

/// Fills `kernel` with the loops of a scatter, argsort or cumulate.
void emitLoops(Kernel &kernel, Operation *op);

/// Fills `kernel` with the same as one sched op, whose order of work is open.
void emitSequentialOp(Kernel &kernel, Operation *op);

/// Fills `kernel` with `op`, which only views surround in its fusion.
void emitAttention(Kernel &kernel, AttentionOp op);
void emitWinogradInput(Kernel &kernel, WinogradInputOp op);

} // namespace kiln

#endif // KILN_LIB_CONVERSION_KERNEL_H
