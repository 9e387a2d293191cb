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

/// Add to a module's pass manager what comes between import and fusion. The
/// first is the same for every device. After the second, only the composites
/// and the arithmetic on f16 or bf16 that a GPU has kernels for are left.
void buildGraphRaisingPipeline(mlir::OpPassManager &passes);
void buildGraphLoweringPipeline(mlir::OpPassManager &passes);

/// What kiln-fold-constants and kiln-simplify do, for use in other passes.
void foldConstants(mlir::ModuleOp module);
void simplify(mlir::func::FuncOp function);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_TRANSFORMS_PASSES_H
