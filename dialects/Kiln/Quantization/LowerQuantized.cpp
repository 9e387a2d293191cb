//===- LowerQuantized.cpp - Computing on quantized tensors ----------------===//

#include "Kiln/IR/Search.h"
#include "Kiln/Quantization/Passes.h"
#include "Kiln/Quantization/Steps.h"
#include "Kiln/Transforms/Passes.h"
#include "kiln/Support/Limits.h"

namespace kiln {
#define GEN_PASS_DEF_LOWERQUANTIZED
#include "Kiln/Quantization/Passes.h.inc"
} // namespace kiln

using namespace kiln;
using namespace kiln::quantization;
using mlir::func::FuncOp;

/// Whether `op` gives far more elements than it stores levels, as in an outer
/// product of levels and scales.
static bool isHugeExpansion(DequantizeOp op) {
  auto count = [](Value value) {
    return product(getShape(value)).getConstantTerm();
  };
  Value stored = skipViews(op.getInput());
  return count(op) > limits::kFoldedElements.most &&
         (stored.getDefiningOp<ConstantOp>() || count(op) > count(stored));
}

/// Turns constants that no integer kernel reads into floats.
static Value expandConstant(OpBuilder &builder, Operation *op) {
  auto dequantize = dyn_cast<DequantizeOp>(op);
  if (!dequantize || isHugeExpansion(dequantize))
    return {};
  std::optional<Tensor> value = evaluateConstant(dequantize);
  return value ? createConstant(builder, op->getLoc(), *value) : Value();
}

namespace {
struct LowerQuantized : impl::LowerQuantizedBase<LowerQuantized> {
  using Base::Base;

  void runOnOperation() override {
    mlir::ModuleOp module = getOperation();
    if (!containsOp(module, llvm::IsaPred<QuantizeOp, DequantizeOp>))
      return;
    auto functions = module.getOps<FuncOp>();
    auto cleanUp = [&] {
      for (int round = 0; round < 2; ++round) {
        llvm::for_each(functions, simplify);
        foldConstants(module);
      }
    };
    DType inputType = signedInputs ? DType::I8 : DType::U8;

    cleanUp();
    for (FuncOp function : functions) {
      chooseSigns(function, inputType);
      moveConversions(function);
    }
    foldConstants(module);
    rewriteEachOp(module, [&](OpBuilder &builder, Operation *op) {
      if (!isa<DotOp, ConvOp>(op))
        return Value();
      if (prefersFloats && isFloat(getDType(op->getResult(0))) &&
          op->getOperand(0).getDefiningOp<DequantizeOp>())
        return Value();
      Emitter b(op->getLoc(), builder);
      Value result = contractBytes(b, op, inputType);
      if (auto dot = dyn_cast<DotOp>(op); dot && !result)
        keepWeightsInBlocks(dot);
      return result;
    });
    rewriteEachOp(module, expandConstant);
    cleanUp();
    llvm::for_each(functions, mergeScales);
    // That may leave a limit before a `quantize`.
    llvm::for_each(functions, moveConversions);
    cleanUp();
  }
};
} // namespace
