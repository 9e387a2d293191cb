//===- LowerToNVVM.cpp - GPU kernels to the LLVM and NVVM dialects --------===//

#include "kiln/Codegen/Common/Lowering.h"
#include "kiln/Codegen/GPU/Passes.h"

#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/Pattern.h"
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

namespace {
/// Upstream's pattern knows every type of operand but bf16.
struct BFloatMmaLowering : ConvertOpToLLVMPattern<nvgpu::MmaSyncOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;

  LogicalResult
  matchAndRewrite(nvgpu::MmaSyncOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (!op.getMatrixA().getType().getElementType().isBF16())
      return failure();
    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    auto getWords = [&](Value matrix) {
      SmallVector<Value> words;
      for (int64_t row : llvm::seq<int64_t>(
               cast<LLVM::LLVMArrayType>(matrix.getType()).getNumElements()))
        words.push_back(LLVM::BitcastOp::create(
            b, b.getI32Type(), LLVM::ExtractValueOp::create(b, matrix, row)));
      return words;
    };
    SmallVector<Value> left = getWords(adaptor.getMatrixA());
    SmallVector<Value> right = getWords(adaptor.getMatrixB()), sums;
    for (int64_t i : llvm::seq(4))
      sums.push_back(vector::ExtractOp::create(
          b, op.getMatrixC(), ArrayRef<int64_t>{i / 2, i % 2}));
    Value product = NVVM::MmaOp::create(
        b,
        LLVM::LLVMStructType::getLiteral(getContext(),
                                         SmallVector<Type>(4, b.getF32Type())),
        left, right, sums, op.getMmaShapeAsArray(), std::nullopt, std::nullopt,
        std::array{NVVM::MMATypes::bf16, NVVM::MMATypes::bf16},
        std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
    Value result = op.getMatrixC();
    for (int64_t i : llvm::seq(4))
      result = vector::InsertOp::create(
          b, LLVM::ExtractValueOp::create(b, product, i), result,
          ArrayRef<int64_t>{i / 2, i % 2});
    rewriter.replaceOp(op, result);
    return success();
  }
};
} // namespace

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
  patterns.add<BFloatMmaLowering>(types, /*benefit=*/2);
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
