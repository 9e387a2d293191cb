//===- Retype.h - An op again, on another element type --------------------===//

#ifndef KILN_DIALECTS_KILN_IR_RETYPE_H
#define KILN_DIALECTS_KILN_IR_RETYPE_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// A copy of `op` with other operands, and a result of elements of `type`.
inline Value cloneAs(OpBuilder &builder, Operation *op, ValueRange operands,
                     DType type) {
  Operation *copy = op->clone();
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(getTensorType(result).withDType(type));
  builder.insert(copy);
  return result;
}

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_RETYPE_H
