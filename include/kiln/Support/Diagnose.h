//===- Diagnose.h - An error as a pass's diagnostic -----------------------===//

#ifndef KILN_SUPPORT_DIAGNOSE_H
#define KILN_SUPPORT_DIAGNOSE_H

#include "kiln/Support/LLVM.h"

#include "mlir/IR/Operation.h"

namespace kiln {

/// The value of `result`, or a failure after its error is reported at `op`.
template <typename T>
FailureOr<T> diagnose(mlir::Operation *op, Expected<T> result) {
  if (result)
    return std::move(*result);
  op->emitError(llvm::toString(result.takeError()));
  return failure();
}

} // namespace kiln

#endif // KILN_SUPPORT_DIAGNOSE_H
