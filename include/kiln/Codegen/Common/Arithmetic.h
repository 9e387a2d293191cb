//===- Arithmetic.h - One op on scalars or vectors ------------------------===//

#ifndef KILN_CODEGEN_COMMON_ARITHMETIC_H
#define KILN_CODEGEN_COMMON_ARITHMETIC_H

#include "kiln/Codegen/Common/Emitter.h"

namespace kiln::codegen {

/// The type that generated code holds a kernel's scalar in. f16 and bf16 are
/// i16, since LLVM's own handling calls helpers that C libraries lack.
Type getMachineType(Type type);
Value emitConstant(Emitter &e, mlir::TypedAttr value);

/// Emits the scalar arith or math op `op` on `operands`, which are all scalars
/// or all vectors of one width.
Value emitArithmetic(Emitter &e, mlir::Operation *op, ValueRange operands);

/// Calls an LLVM intrinsic whose one result is of `type`.
Value callIntrinsic(Emitter &e, const Twine &name, Type type,
                    ValueRange operands);

/// e^x, for an f32 scalar or vector.
Value emitExp(Emitter &e, Value x);

} // namespace kiln::codegen

#endif // KILN_CODEGEN_COMMON_ARITHMETIC_H
