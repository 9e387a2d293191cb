//===- GenerateCPU.cpp - Chooses a generator for each kernel --------------===//

#include "Generators.h"
#include "Host.h"

#include "Sched/IR/SchedOps.h"
#include "kiln/Codegen/CPU/Passes.h"
#include "kiln/Support/Diagnose.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace kiln {
#define GEN_PASS_DEF_GENERATECPU
#include "kiln/Codegen/CPU/Passes.h.inc"
} // namespace kiln

using namespace kiln;
using namespace kiln::codegen;
using namespace kiln::codegen::cpu;
using mlir::func::FuncOp;

static mlir::LLVM::LLVMFuncOp generateKernel(ModuleEmitter &module,
                                             FuncOp kernel) {
  std::optional<LoopNest> nest = LoopNest::read(kernel);
  return KernelEmitter::emit(module, kernel, [&](KernelEmitter &e) {
    Operation *last = kernel.front().getTerminator()->getPrevNode();
    if (auto attention = dyn_cast<sched::AttentionOp>(last))
      return generateAttention(e, attention);
    if (auto transform = dyn_cast<sched::WinogradInputOp>(last))
      return generateWinogradInput(e, transform);
    if (!nest)
      return generateScalarLoops(e, kernel);
    NestEmitter n(e, *nest);
    if (isContraction(*nest))
      generateContraction(n);
    else if (endsWinograd(*nest))
      generateWinogradOutput(n);
    else if (isWindowed(*nest))
      generateWindows(n);
    else if (reducesRows(*nest))
      generateRows(n);
    else if (transposes(n))
      generateTransposes(n);
    else if (interleaves(n))
      generateInterleaves(n);
    else
      generateColumns(n);
  });
}

namespace {
struct GenerateCPU : impl::GenerateCPUBase<GenerateCPU> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Target> target =
        diagnose(getOperation(), Target::get(triple, cpu));
    if (failed(target))
      return signalPassFailure();
    ModuleEmitter module(getOperation(), *target);
    auto functions = llvm::to_vector(getOperation().getOps<FuncOp>());
    mlir::SymbolTable launchers(getOperation());
    HostLinks links;
    for (auto [index, constant] :
         llvm::enumerate(sched::listGPUConstants(getOperation())))
      links.gpuConstants[constant] = int64_t(index);
    for (FuncOp kernel : functions) {
      if (auto launcher = kernel->getAttrOfType<mlir::FlatSymbolRefAttr>(
              sched::kLauncherAttr)) {
        links.launches[kernel.getName()] =
            launchers.lookup<mlir::LLVM::LLVMFuncOp>(launcher.getAttr());
      } else if (kernel->hasAttr(sched::kGPUKernelAttr)) {
        kernel.emitOpError("is for a GPU: run kiln-generate-gpu first");
        return signalPassFailure();
      } else if (kernel.isPrivate()) {
        links.launches[kernel.getName()] = generateKernel(module, kernel);
      }
    }
    for (FuncOp entry : functions)
      if (entry.isPublic() && failed(generateHost(module, entry, links)))
        return signalPassFailure();
    for (FuncOp function : functions)
      function.erase();
  }
};
} // namespace
