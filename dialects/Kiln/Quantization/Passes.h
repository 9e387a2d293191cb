//===- Passes.h - Passes on quantized graphs ------------------------------===//

#ifndef KILN_DIALECTS_KILN_QUANTIZATION_PASSES_H
#define KILN_DIALECTS_KILN_QUANTIZATION_PASSES_H

#include "Kiln/IR/KilnOps.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace kiln {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Kiln/Quantization/Passes.h.inc"

} // namespace kiln

#endif // KILN_DIALECTS_KILN_QUANTIZATION_PASSES_H
