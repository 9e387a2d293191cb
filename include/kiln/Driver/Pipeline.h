//===- Pipeline.h - The order of the passes -------------------------------===//

#ifndef KILN_DRIVER_PIPELINE_H
#define KILN_DRIVER_PIPELINE_H

#include "kiln/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

/// The points at which the module is worth looking at, in order.
enum class Stage : uint8_t {
  Graph,          ///< As imported.
  Differentiated, ///< With its derivatives as ordinary ops.
  Optimized,      ///< Simplified, laid out and fused.
  Schedule        ///< A planned host program, and its kernels in linalg.
};

void registerDialects(mlir::DialectRegistry &registry);

/// Runs what the interpreter needs too: replaces requests for derivatives with
/// ordinary ops. Running it again changes nothing.
LogicalResult prepareGraph(mlir::ModuleOp module, bool recompute);

/// Optimises an imported module until its layers have the layouts and weights
/// that they will be quantized with. It is still a valid model afterwards.
LogicalResult prepareForCalibration(mlir::ModuleOp module);

/// If a prepared module asks for 16 bits, optimises it as far as the pass that
/// rounds, so that the interpreter rounds the same tensors as the CPU's code.
LogicalResult narrowForInterpreter(mlir::ModuleOp module);

/// Takes an imported module to `stage`. Errors are diagnostics in its context.
LogicalResult runPipeline(mlir::ModuleOp module, const Target &target,
                          Stage stage, bool recompute = false,
                          bool profile = false);

/// Takes a module from `Stage::Schedule` to the LLVM and NVVM dialects.
LogicalResult generateCode(mlir::ModuleOp module, const Target &target);

} // namespace kiln

#endif // KILN_DRIVER_PIPELINE_H
