//===- Registration.h - Adding ops to the dialect -------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_REGISTRATION_H
#define KILN_DIALECTS_KILN_IR_REGISTRATION_H

#include "mlir/IR/Dialect.h"

namespace kiln {

/// Adds the ops of KilnOps.td.
void registerCommonOps(mlir::Dialect &dialect);

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_REGISTRATION_H
