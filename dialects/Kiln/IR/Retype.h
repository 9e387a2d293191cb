//===- Retype.h - An op again, on another element type --------------------===//

#ifndef KILN_DIALECTS_KILN_IR_RETYPE_H
#define KILN_DIALECTS_KILN_IR_RETYPE_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// A copy of `op` with other operands, and a result of `type`.
inline Value cloneAs(OpBuilder &builder, Operation *op, ValueRange operands,
                     TensorType type) {
  Operation *copy = op->clone();
  copy->setOperands(operands);
  copy->getResult(0).setType(type);
  return builder.insert(copy)->getResult(0);
}

/// The same with only the type of the elements changed.
inline Value cloneAs(OpBuilder &builder, Operation *op, ValueRange operands,
                     DType type) {
  return cloneAs(builder, op, operands,
                 getTensorType(op->getResult(0)).withDType(type));
}

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_RETYPE_H
