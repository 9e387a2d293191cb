//===- Scalar.h - Elementwise ops in arith and math -----------------------===//

#ifndef KILN_LIB_CONVERSION_SCALAR_H
#define KILN_LIB_CONVERSION_SCALAR_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

using ScalarBuilder = mlir::ImplicitLocOpBuilder;

/// An element's type in a kernel's arithmetic, and in its buffers. Integers are
/// signless, and a bool is an i1 that is stored as an i8.
mlir::Type getScalarType(MLIRContext *context, DType type);
mlir::Type getStorageType(MLIRContext *context, DType type);
Value fromStorage(ScalarBuilder &builder, Value stored, DType type);
Value toStorage(ScalarBuilder &builder, Value value, DType type);

Value emitScalar(ScalarBuilder &builder, const Tensor &scalar);

/// One element of the result of the elementwise op `op`.
Value emitElementwise(ScalarBuilder &builder, Operation *op,
                      ValueRange operands);

Value emitCombiner(ScalarBuilder &builder, Combiner combiner, DType type,
                   Value lhs, Value rhs);
/// The same on the storage type.
Value combineStored(ScalarBuilder &builder, Combiner combiner, DType type,
                    Value lhs, Value rhs);
Value emitCompare(ScalarBuilder &builder, Predicate predicate, DType type,
                  Value lhs, Value rhs);

} // namespace kiln

#endif // KILN_LIB_CONVERSION_SCALAR_H
