//===- kiln-opt.cpp - Runs single passes on IR ----------------------------===//

#include "Kiln/IR/KilnOps.h"
#include "Kiln/Transforms/Passes.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  registry.insert<kiln::KilnDialect, mlir::func::FuncDialect>();
  mlir::registerTransformsPasses();
  kiln::registerKilnTransformsPasses();
  mlir::PassPipelineRegistration<>(
      "kiln-optimize-graph", "Runs all that comes between import and fusion",
      kiln::buildGraphOptimizationPipeline);
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "kiln's pass driver\n", registry));
}
