//===- GenerateGPU.cpp - Chooses a generator for each GPU kernel ----------===//

#include "Generators.h"

#include "kiln/Codegen/GPU/Passes.h"
#include "kiln/Support/Diagnose.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace kiln {
#define GEN_PASS_DEF_GENERATEGPU
#include "kiln/Codegen/GPU/Passes.h.inc"
} // namespace kiln

using namespace kiln;
using namespace kiln::codegen;
using namespace kiln::codegen::cuda;
using mlir::func::FuncOp;

static void generateNest(Launcher &l, const LoopNest &nest) {
  if (generateContraction(l, nest))
    return;
  if (hasOverlappingWindows(nest))
    generateWindows(l, nest);
  else if (needsTeams(nest))
    generateReductions(l, nest);
  else if (transposes(nest))
    generateTransposes(l, nest);
  else
    generatePoints(l, nest);
}

/// For a kernel that is one sched op.
static LogicalResult generateWholeOp(Launcher &l) {
  for (Operation &op : l.kernel.front()) {
    if (auto attention = dyn_cast<sched::AttentionOp>(op))
      generateAttention(l, attention);
    else if (auto scatter = dyn_cast<sched::ScatterOp>(op))
      generateScatter(l, scatter);
    else if (auto cumulate = dyn_cast<sched::CumulateOp>(op))
      generateCumulate(l, cumulate);
    else if (auto sort = dyn_cast<sched::ArgSortOp>(op))
      generateSort(l, sort);
    else
      continue;
    return success();
  }
  return l.kernel.emitOpError("has no form that a GPU can run");
}

static LogicalResult generateKernel(Launcher &l) {
  std::optional<LoopNest> nest = LoopNest::read(l.kernel);
  if (!nest)
    return generateWholeOp(l);
  generateNest(l, *nest);
  return success();
}

static LogicalResult replaceKernel(DeviceModule &device, FuncOp kernel,
                                   ArrayRef<sched::LaunchOp> launches) {
  mlir::Builder b(kernel);
  mlir::Type pointer = b.getType<mlir::LLVM::LLVMPointerType>();
  mlir::LLVM::LLVMFuncOp function = device.host.addFunction(
      kernel.getName() + ".launch", {}, {pointer, pointer, b.getI64Type()});
  Launcher l(device, kernel, launches, function);
  if (failed(generateKernel(l)))
    return failure();
  mlir::LLVM::ReturnOp::create(l, ValueRange());
  kernel.eraseBody();
  kernel->setAttr(sched::kLauncherAttr, mlir::SymbolRefAttr::get(function));
  return success();
}

namespace {
struct GenerateGPU : impl::GenerateGPUBase<GenerateGPU> {
  using Base::Base;

  void runOnOperation() override {
    mlir::ModuleOp module = getOperation();
    FailureOr<GPUTarget> chip = diagnose(module, GPUTarget::get(gpu));
    if (failed(chip))
      return signalPassFailure();
    chip->allowsTF32 = tf32;
    Target target;
    target.hasFMA = target.hasHalfConversion = true;
    target.gpu = *chip;

    auto kernels =
        llvm::filter_to_vector(module.getOps<FuncOp>(), [](FuncOp op) {
          return op->hasAttr(sched::kGPUKernelAttr) && !op.isDeclaration();
        });
    if (kernels.empty())
      return;
    llvm::StringMap<SmallVector<sched::LaunchOp>> launches;
    module.walk(
        [&](sched::LaunchOp op) { launches[op.getKernel()].push_back(op); });
    DeviceModule device(module, target);
    for (FuncOp kernel : kernels)
      if (failed(replaceKernel(device, kernel, launches[kernel.getName()])))
        return signalPassFailure();
  }
};
} // namespace
