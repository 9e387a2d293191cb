//===- Rows.h - Buffers that are rows of others ---------------------------===//

#ifndef KILN_DIALECTS_SCHED_IR_ROWS_H
#define KILN_DIALECTS_SCHED_IR_ROWS_H

#include "Sched/IR/SchedOps.h"

namespace kiln::sched {

/// The buffer that `buffer` is a row of, at any depth, or else itself.
inline Value getWhole(Value buffer) {
  while (auto row = buffer.getDefiningOp<RowOp>())
    buffer = row.getSource();
  return buffer;
}

} // namespace kiln::sched

#endif // KILN_DIALECTS_SCHED_IR_ROWS_H
