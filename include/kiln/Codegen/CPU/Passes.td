//===- Passes.td - CPU code generation ------------------------------------===//

#ifndef KILN_CODEGEN_CPU_PASSES_TD
#define KILN_CODEGEN_CPU_PASSES_TD

include "mlir/Pass/PassBase.td"

def GenerateCPU : Pass<"kiln-generate-cpu", "::mlir::ModuleOp"> {
  let summary = "Turns kernels and host programs into vector loops";
  let description = [{
    Each kernel goes to the generator that suits its strides, which emits `scf`
    loops over native vectors and raw pointers. A kernel `@k` becomes `@k.task`,
    which does a range of independent work items, and `@k.launch`, which counts
    them and hands them to the thread pool. What an item computes never depends
    on the range that it is in, so results are the same for any number of
    threads.

    An entry `@e` becomes the `@e.plan` and `@e.run` of the runtime's ABI.
  }];
  let options = [
    Option<"triple", "triple", "std::string", "", "As for kiln compile">,
    Option<"cpu", "cpu", "std::string", "", "As for kiln compile">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def LowerToLLVM : Pass<"kiln-lower-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Lowers generated loops to the LLVM dialect";
  let description = [{
    Inlines the f32 transcendentals that have a good upstream approximation, and
    converts all other dialects.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::vector::VectorDialect"
  ];
}

#endif // KILN_CODEGEN_CPU_PASSES_TD
