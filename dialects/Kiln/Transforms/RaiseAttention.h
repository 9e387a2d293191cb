//===- RaiseAttention.h - Recognising spelled-out attention ---------------===//

#ifndef KILN_DIALECTS_KILN_TRANSFORMS_RAISEATTENTION_H
#define KILN_DIALECTS_KILN_TRANSFORMS_RAISEATTENTION_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// Gives a value to replace `result` with, or null.
Value raiseAttention(OpBuilder &builder, Value result);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_TRANSFORMS_RAISEATTENTION_H
