//===- Pipeline.cpp - The order of the graph optimisations ----------------===//

#include "Kiln/Transforms/Passes.h"

using namespace kiln;

static void addCleanup(mlir::OpPassManager &passes) {
  // Merging first lets a constant fold once, however often it is spelled out.
  // Folding then makes the splats that simplifying looks for, and the reverse.
  for (int round = 0; round < 2; ++round) {
    passes.addPass(createDeduplicatePass());
    passes.addPass(createFoldConstantsPass());
    passes.addPass(createSimplifyPass());
  }
  passes.addPass(createFoldConstantsPass());
  passes.addPass(createDeduplicatePass());
  passes.addPass(createPrunePass());
}

void kiln::buildGraphRaisingPipeline(mlir::OpPassManager &passes) {
  passes.addPass(createPromoteVariablesPass());
  addCleanup(passes);
  passes.addPass(createHoistInvariantsPass());
  passes.addPass(createChooseLayoutsPass());
  addCleanup(passes);
  passes.addPass(createRaiseCompositesPass());
  passes.addPass(createFoldBatchNormPass());
}

void kiln::buildGraphLoweringPipeline(mlir::OpPassManager &passes) {
  passes.addPass(createWidenNarrowFloatsPass());
  passes.addPass(createDecomposeCompositesPass());
  passes.addPass(createSplitReductionsPass());
  passes.addPass(createHoistInvariantsPass());
  addCleanup(passes);
}
