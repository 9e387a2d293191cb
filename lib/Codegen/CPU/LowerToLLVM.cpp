//===- LowerToLLVM.cpp - Generated loops to the LLVM dialect --------------===//

#include "kiln/Codegen/CPU/Passes.h"
#include "kiln/Codegen/Common/Lowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace kiln {
#define GEN_PASS_DEF_LOWERTOLLVM
#include "kiln/Codegen/CPU/Passes.h.inc"
} // namespace kiln

using namespace mlir;

namespace {
struct LowerToLLVM : kiln::impl::LowerToLLVMBase<LowerToLLVM> {
  void runOnOperation() override {
    LLVMTypeConverter types(&getContext());
    LLVMConversionTarget target(getContext());
    target.addLegalOp<ModuleOp, gpu::GPUModuleOp>();
    target.markOpRecursivelyLegal<gpu::GPUModuleOp>();
    if (failed(kiln::codegen::lowerToLLVMDialect(
            getOperation(), types, target, RewritePatternSet(&getContext()))))
      signalPassFailure();
  }
};
} // namespace
