//===- Pipeline.cpp - The order of the passes -----------------------------===//

#include "kiln/Driver/Pipeline.h"

#include "Kiln/Autodiff/Passes.h"
#include "Kiln/Debug/Passes.h"
#include "Kiln/Fusion/Passes.h"
#include "Kiln/Placement/Passes.h"
#include "Kiln/Precision/Passes.h"
#include "Kiln/Precision/Request.h"
#include "Kiln/Quantization/Passes.h"
#include "Kiln/Transforms/Passes.h"
#include "Sched/Transforms/Passes.h"
#include "kiln/Codegen/CPU/Passes.h"
#include "kiln/Codegen/GPU/Passes.h"
#include "kiln/Conversion/Passes.h"
#include "kiln/Driver/Reproducer.h"
#include "kiln/Target/Variants.h"

#include "mlir/Pass/PassManager.h"

using namespace kiln;
using mlir::func::FuncOp;

void kiln::registerDialects(mlir::DialectRegistry &registry) {
  registry.insert<KilnDialect, mlir::func::FuncDialect>();
}

static void addPreparation(mlir::PassManager &passes, mlir::ModuleOp module,
                           bool recompute) {
  passes.addPass(createMarkUnscaledGradients());
  passes.addPass(createDifferentiatePass({recompute, /*simplify=*/true}));
  if (module->removeAttr(kCheckNumericsAttr))
    passes.addPass(createCheckNumerics());
}

LogicalResult kiln::prepareGraph(mlir::ModuleOp module, bool recompute) {
  mlir::PassManager passes(module.getContext());
  addPreparation(passes, module, recompute);
  return runPasses(passes, module);
}

LogicalResult kiln::prepareForCalibration(mlir::ModuleOp module) {
  if (failed(prepareGraph(module, /*recompute=*/false)))
    return failure();
  mlir::PassManager passes(module.getContext());
  buildGraphRaisingPipeline(passes);
  passes.addPass(createFoldConstantsPass());
  passes.addPass(createDeduplicatePass());
  return runPasses(passes, module);
}

LogicalResult kiln::narrowForInterpreter(mlir::ModuleOp module) {
  if (!getNarrowType(module))
    return success();
  mlir::PassManager passes(module.getContext());
  buildGraphRaisingPipeline(passes);
  buildGraphLoweringPipeline(passes);
  passes.addPass(createNarrowFloats());
  return runPasses(passes, module);
}

LogicalResult kiln::runPipeline(mlir::ModuleOp module, const Target &target,
                                Stage stage, bool recompute, bool profile) {
  if (stage >= Stage::Optimized && isCPUList(target.cpu))
    return mlir::emitError(mlir::UnknownLoc::get(module.getContext()))
           << "that stage differs from CPU to CPU; give --cpu only one of "
           << target.cpu;
  mlir::PassManager passes(module.getContext());
  if (stage > Stage::Graph)
    addPreparation(passes, module, recompute);
  if (stage >= Stage::Optimized) {
    buildGraphRaisingPipeline(passes);
    passes.addPass(createLowerQuantized(
        {target.byteDot == ByteDot::Signed, target.gpu.has_value()}));
    if (target.gpu)
      passes.addPass(createRaiseMaskedAttentionPass());
    passes.addPass(createPlace({target.gpu.has_value()}));
    buildGraphLoweringPipeline(passes);
    passes.addPass(createNarrowFloats());
    if (target.allowsWinograd)
      passes.addPass(createUseWinograd({target.vectorBytes / 4}));
    passes.addNestedPass<FuncOp>(
        createPrepareContractions({target.triple, target.cpu}));
    passes.addNestedPass<FuncOp>(createCompactScatters());
    passes.addPass(createFoldConstantsPass());
    passes.addPass(createHoistInvariantsPass());
    passes.addPass(createPrunePass());
    passes.addNestedPass<FuncOp>(createMergeChecks());
    passes.addNestedPass<FuncOp>(createHoistUpdates());
    passes.addNestedPass<FuncOp>(createFuse());
    if (target.gpu)
      passes.addPass(createPlace());
  }
  if (stage >= Stage::Schedule) {
    passes.addNestedPass<FuncOp>(createLimitSizes());
    passes.addPass(createKilnToSched({profile}));
    passes.addNestedPass<FuncOp>(sched::createBucketExchanges());
    passes.addNestedPass<FuncOp>(sched::createInsertTransfers());
    passes.addPass(sched::createInsertAgreements());
    passes.addNestedPass<FuncOp>(sched::createElideCopies());
    passes.addNestedPass<FuncOp>(sched::createPlanMemory());
  }
  return runPasses(passes, module);
}

LogicalResult kiln::generateCode(mlir::ModuleOp module, const Target &target) {
  mlir::PassManager passes(module.getContext());
  if (target.gpu) {
    passes.addPass(
        createGenerateGPU({target.gpu->chip, target.gpu->allowsTF32}));
    passes.addPass(createLowerToNVVM());
  }
  passes.addPass(createGenerateCPU({target.triple, target.cpu}));
  passes.addPass(createLowerToLLVM());
  return runPasses(passes, module);
}
