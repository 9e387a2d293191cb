//===- LowerToNVVM.cpp - GPU kernels to the LLVM and NVVM dialects --------===//

#include "kiln/Codegen/Common/Lowering.h"
#include "kiln/Codegen/GPU/Passes.h"

#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/NVGPUToNVVM/NVGPUToNVVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace kiln {
#define GEN_PASS_DEF_LOWERTONVVM
#include "kiln/Codegen/GPU/Passes.h.inc"
} // namespace kiln

using namespace mlir;

static LogicalResult lower(gpu::GPUModuleOp module) {
  MLIRContext *context = module.getContext();
  LLVMTypeConverter types(context);
  configureGpuToNVVMTypeConverter(types);
  // A token only orders ops. Upstream's patterns make it an unused i32.
  types.addConversion([context](nvgpu::DeviceAsyncTokenType) -> Type {
    return IntegerType::get(context, 32);
  });

  RewritePatternSet patterns(context);
  // These include calls to libdevice for math that is one instruction, which
  // must lose to the common patterns.
  populateGpuToNVVMConversionPatterns(types, patterns, /*benefit=*/0);
  populateNVGPUToNVVMConversionPatterns(types, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(types, patterns);
  LLVMConversionTarget target(*context);
  target.addLegalDialect<NVVM::NVVMDialect>();
  target.addLegalOp<gpu::GPUModuleOp>();
  return kiln::codegen::lowerToLLVMDialect(module, types, target,
                                           std::move(patterns));
}

namespace {
struct LowerToNVVM : kiln::impl::LowerToNVVMBase<LowerToNVVM> {
  void runOnOperation() override {
    for (auto module : getOperation().getOps<gpu::GPUModuleOp>())
      if (failed(lower(module)))
        return signalPassFailure();
  }
};
} // namespace
