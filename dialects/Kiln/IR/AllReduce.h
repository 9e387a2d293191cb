//===- AllReduce.h - Combining tensors across ranks -----------------------===//

#ifndef KILN_DIALECTS_KILN_IR_ALLREDUCE_H
#define KILN_DIALECTS_KILN_IR_ALLREDUCE_H

#include "Kiln/IR/KilnOps.h"

#define GET_OP_CLASSES
#include "Kiln/IR/AllReduceOps.h.inc"

#endif // KILN_DIALECTS_KILN_IR_ALLREDUCE_H
