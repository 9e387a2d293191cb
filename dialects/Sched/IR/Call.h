//===- Call.h - The host program's calls of C functions -------------------===//

#ifndef KILN_DIALECTS_SCHED_IR_CALL_H
#define KILN_DIALECTS_SCHED_IR_CALL_H

#include "Sched/IR/SchedOps.h"

#define GET_OP_CLASSES
#include "Sched/IR/CallOps.h.inc"

#endif // KILN_DIALECTS_SCHED_IR_CALL_H
