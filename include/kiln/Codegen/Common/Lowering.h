//===- Lowering.h - Generated loops to the LLVM dialect -------------------===//

#ifndef KILN_CODEGEN_COMMON_LOWERING_H
#define KILN_CODEGEN_COMMON_LOWERING_H

#include "kiln/Support/LLVM.h"

#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"

namespace kiln::codegen {

/// Inlines the f32 transcendentals that have a good upstream approximation, and
/// converts the scf, arith, math and vector ops in `module`. `patterns` are for
/// any other dialects.
LogicalResult lowerToLLVMDialect(mlir::Operation *module,
                                 mlir::LLVMTypeConverter &types,
                                 mlir::ConversionTarget &target,
                                 mlir::RewritePatternSet patterns);

} // namespace kiln::codegen

#endif // KILN_CODEGEN_COMMON_LOWERING_H
