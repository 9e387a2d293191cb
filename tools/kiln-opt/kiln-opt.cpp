//===- kiln-opt.cpp - Runs single passes on IR ----------------------------===//

#include "Kiln/Autodiff/Passes.h"
#include "Kiln/Debug/Passes.h"
#include "Kiln/Fusion/Passes.h"
#include "Kiln/Placement/Passes.h"
#include "Kiln/Precision/Passes.h"
#include "Kiln/Quantization/Passes.h"
#include "Kiln/Transforms/Passes.h"
#include "Sched/Transforms/Passes.h"
#include "kiln/Codegen/CPU/Passes.h"
#include "kiln/Codegen/GPU/Passes.h"
#include "kiln/Conversion/Passes.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  registry.insert<kiln::KilnDialect, mlir::func::FuncDialect>();
  // What a scheduled module is written in.
  kiln::createKilnToSched()->getDependentDialects(registry);
  kiln::createGenerateCPU()->getDependentDialects(registry);
  kiln::createGenerateGPU()->getDependentDialects(registry);

  mlir::registerTransformsPasses();
  kiln::registerKilnTransformsPasses();
  kiln::registerKilnQuantizationPasses();
  kiln::registerKilnAutodiffPasses();
  kiln::registerKilnPrecisionPasses();
  kiln::registerKilnDebugPasses();
  kiln::registerKilnFusionPasses();
  kiln::registerKilnPlacementPasses();
  kiln::registerKilnConversionPasses();
  kiln::sched::registerSchedPasses();
  kiln::registerKilnCPUPasses();
  kiln::registerKilnGPUPasses();
  mlir::PassPipelineRegistration<>(
      "kiln-optimize-graph", "Runs all that comes between import and fusion",
      [](mlir::OpPassManager &passes) {
        kiln::buildGraphRaisingPipeline(passes);
        kiln::buildGraphLoweringPipeline(passes);
      });
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "kiln's pass driver\n", registry));
}
