//===- KernelEmitter.h - The two functions of a kernel --------------------===//
//
// A generator runs twice. In the launch function its call to `forEachItem`
// counts the items and hands them to the thread pool. In the task function the
// same call emits the loop over a range of them.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_CODEGEN_CPU_KERNELEMITTER_H
#define KILN_LIB_CODEGEN_CPU_KERNELEMITTER_H

#include "kiln/Codegen/Common/StageEmitter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kiln::codegen::cpu {

class KernelEmitter : public KernelBody {
public:
  /// Emits both functions for `kernel`, and returns the launch function. That
  /// takes the context and an array with an 8-byte field for each argument.
  static mlir::LLVM::LLVMFuncOp
  emit(ModuleEmitter &module, mlir::func::FuncOp kernel,
       function_ref<void(KernelEmitter &)> generate);

  Value lookUp(Value argument) override { return arguments.lookup(argument); }
  Int getSize(mlir::OpFoldResult size) override;

  /// Runs `body` at every point of a grid, in parallel, in row-major order
  /// within a thread. `cycles` is a rough cost of one point. Call this once.
  void forEachItem(ArrayRef<Int> grid, Int cycles,
                   function_ref<void(ArrayRef<Int> item)> body);

private:
  KernelEmitter(ModuleEmitter &module, mlir::LLVM::LLVMFuncOp function,
                mlir::func::FuncOp kernel, mlir::LLVM::LLVMFuncOp task);
  void launch(Int count, Int cycles);

  mlir::LLVM::LLVMFuncOp task;
  bool isTask;
  DenseMap<Value, Value> arguments;
};

} // namespace kiln::codegen::cpu

#endif // KILN_LIB_CODEGEN_CPU_KERNELEMITTER_H
