//===- Suppress.h - Non-maximum suppression -------------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_SUPPRESS_H
#define KILN_DIALECTS_KILN_IR_SUPPRESS_H

#include "Kiln/IR/KilnOps.h"

#define GET_OP_CLASSES
#include "Kiln/IR/SuppressOps.h.inc"

#endif // KILN_DIALECTS_KILN_IR_SUPPRESS_H
