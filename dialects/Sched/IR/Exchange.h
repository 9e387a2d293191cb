//===- Exchange.h - The host program's dealings with other ranks ----------===//

#ifndef KILN_DIALECTS_SCHED_IR_EXCHANGE_H
#define KILN_DIALECTS_SCHED_IR_EXCHANGE_H

#include "Sched/IR/SchedOps.h"

#define GET_OP_CLASSES
#include "Sched/IR/ExchangeOps.h.inc"

namespace kiln::sched {

enum class ExchangeKind : uint8_t { Sum, Max, Min, SumOfLower };

/// Whether a call can fail at `op` itself in a way that must change no
/// variable. A wait can too, but only before the ranks have agreed.
bool mayFail(Operation *op, ArrayRef<StringRef> openDimensions);

} // namespace kiln::sched

#endif // KILN_DIALECTS_SCHED_IR_EXCHANGE_H
