//===- Passes.td - GPU code generation ------------------------------------===//

#ifndef KILN_CODEGEN_GPU_PASSES_TD
#define KILN_CODEGEN_GPU_PASSES_TD

include "mlir/Pass/PassBase.td"

def GenerateGPU : Pass<"kiln-generate-gpu", "::mlir::ModuleOp"> {
  let summary = "Turns the kernels that are for a GPU into gpu.func ops";
  let description = [{
    Each `sched.gpu` kernel `@k` goes to the generator that suits its strides,
    which adds one or more variants of it to the module's one `gpu.module`. The
    host function `@k.launch` chooses among them by sizes and alignment, counts
    the blocks, and asks the runtime for the launch. `@k` remains as a
    declaration whose `sched.launcher` names that function.

    The runtime knows a `gpu.func` by its place in the `gpu.module`.
  }];
  let options = [
    Option<"gpu", "gpu", "std::string", "", "As for kiln compile">,
    Option<"tf32", "tf32", "bool", "false", "As --precision tf32">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::gpu::GPUDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::nvgpu::NVGPUDialect",
    "::mlir::NVVM::NVVMDialect", "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def LowerToNVVM : Pass<"kiln-lower-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Lowers GPU kernels to the LLVM and NVVM dialects";
  let description = [{
    Does for the `gpu.module` what `kiln-lower-to-llvm` does for host code, with
    the same inline functions, and converts the gpu and nvgpu dialects too.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::vector::VectorDialect"
  ];
}

#endif // KILN_CODEGEN_GPU_PASSES_TD
