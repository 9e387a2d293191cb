//===- Exchange.cpp - The host program's dealings with other ranks --------===//

#include "Sched/IR/Exchange.h"

#include "Sched/IR/Call.h"

using namespace kiln;
using namespace kiln::sched;

#define GET_OP_CLASSES
#include "Sched/IR/ExchangeOps.cpp.inc"

LogicalResult ExchangeStartOp::verify() {
  if (getContents().size() != getBuffers().size() ||
      getKinds().size() != getBuffers().size() ||
      !llvm::all_of(getContents().getAsValueRange<mlir::TypeAttr>(),
                    llvm::IsaPred<TensorType>))
    return emitOpError("needs a tensor type and a kind for each buffer");
  for (auto [buffer, kind] : llvm::zip(getBuffers(), getKinds())) {
    if (kind < 0 || kind > int64_t(ExchangeKind::SumOfLower))
      return emitOpError("has the unknown kind ") << kind;
    if (sched::getDevice(buffer) != kHost)
      return emitOpError("takes only buffers on the host");
  }
  return success();
}

bool sched::mayFail(Operation *op, ArrayRef<StringRef> openDimensions) {
  if (auto require = dyn_cast<RequireOp>(op))
    return !isCheckedInAdvance(require, openDimensions);
  return isa<sched::CheckOp, CallOp, ResizeOp, ExchangeStartOp,
             ExchangeAgreeOp>(op);
}
