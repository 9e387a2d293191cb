//===- Passes.h - Passes that help to find a fault in a model -------------===//

#ifndef KILN_DIALECTS_KILN_DEBUG_PASSES_H
#define KILN_DIALECTS_KILN_DEBUG_PASSES_H

#include "Kiln/IR/KilnOps.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace kiln {

/// On a module: it has yet to go through kiln-check-numerics.
inline constexpr llvm::StringLiteral kCheckNumericsAttr = "kiln.check_numerics";

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Kiln/Debug/Passes.h.inc"

} // namespace kiln

#endif // KILN_DIALECTS_KILN_DEBUG_PASSES_H
