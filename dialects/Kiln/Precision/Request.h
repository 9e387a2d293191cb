//===- Request.h - The precision that a module asks for -------------------===//

#ifndef KILN_DIALECTS_KILN_PRECISION_REQUEST_H
#define KILN_DIALECTS_KILN_PRECISION_REQUEST_H

#include "Kiln/IR/KilnOps.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

/// On a module: the type, f16 or bf16, that f32 contractions round to.
inline constexpr llvm::StringLiteral kPrecisionAttr = "kiln.precision";
/// On a module: the names of the nodes whose precision is not lowered.
inline constexpr llvm::StringLiteral kKeepF32Attr = "kiln.keep_f32";
/// On an `opaque`: derivatives that nothing scales start here.
inline constexpr llvm::StringLiteral kUnscaledAttr = "unscaled";

std::optional<DType> getNarrowType(mlir::ModuleOp module);
void setNarrowType(mlir::ModuleOp module, DType type);

llvm::StringSet<> getNodesKeptInF32(mlir::ModuleOp module);

/// Applies `--keep-f32`. It refuses a pattern that matches no layer.
Error keepInF32(mlir::ModuleOp module, ArrayRef<std::string> patterns);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_PRECISION_REQUEST_H
