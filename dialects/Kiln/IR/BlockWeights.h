//===- BlockWeights.h - Weights of a few bits each ------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_BLOCKWEIGHTS_H
#define KILN_DIALECTS_KILN_IR_BLOCKWEIGHTS_H

#include "Kiln/IR/KilnOps.h"

#define GET_OP_CLASSES
#include "Kiln/IR/BlockWeightsOps.h.inc"

#endif // KILN_DIALECTS_KILN_IR_BLOCKWEIGHTS_H
