//===- Passes.h - Graph optimisation passes -------------------------------===//

#ifndef KILN_DIALECTS_KILN_TRANSFORMS_PASSES_H
#define KILN_DIALECTS_KILN_TRANSFORMS_PASSES_H

#include "Kiln/IR/KilnOps.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace kiln {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Kiln/Transforms/Passes.h.inc"

/// Adds to a module's pass manager all that comes between import and fusion.
/// No composite is left, and no arithmetic on f16 or bf16.
void buildGraphOptimizationPipeline(mlir::OpPassManager &passes);

/// What kiln-fold-constants and kiln-simplify do, for use in other passes.
void foldConstants(mlir::ModuleOp module);
void simplify(mlir::func::FuncOp function);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_TRANSFORMS_PASSES_H
