//===- RaiseNorms.h - Recognising spelled-out layer and batch norms -------===//

#ifndef KILN_DIALECTS_KILN_TRANSFORMS_RAISENORMS_H
#define KILN_DIALECTS_KILN_TRANSFORMS_RAISENORMS_H

#include "Kiln/IR/KilnOps.h"

namespace kiln {

/// These give a value to replace `result` with, or null.
Value raiseLayerNorm(OpBuilder &builder, Value result);
Value raiseBatchNorm(OpBuilder &builder, Value result);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_TRANSFORMS_RAISENORMS_H
