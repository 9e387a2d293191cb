//===- SchedOps.cpp - The host program ------------------------------------===//

#include "Sched/IR/SchedOps.h"

#include "Kiln/IR/Symbols.h"
#include "Sched/IR/Call.h"
#include "Sched/IR/Exchange.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace kiln;
using namespace kiln::sched;

#include "Sched/IR/SchedDialect.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "Sched/IR/SchedTypes.cpp.inc"

#define GET_OP_CLASSES
#include "Sched/IR/SchedOps.cpp.inc"
#define GET_OP_CLASSES
#include "Sched/IR/CallOps.cpp.inc"

void SchedDialect::initialize() {
  addTypes<BufferType>();
  addOperations<
#define GET_OP_LIST
#include "Sched/IR/SchedOps.cpp.inc"
      >();
  addOperations<CallOp, ExchangeStartOp, ExchangeWaitOp, ExchangeAgreeOp>();
}

Device sched::getDevice(Value buffer) {
  if (isa<mlir::BlockArgument>(buffer))
    return kHost;
  return llvm::TypeSwitch<Operation *, Device>(buffer.getDefiningOp())
      .Case<sched::ConstantOp, AllocOp, PlaceOp, SlotOp, sched::VariableOp>(
          [](auto op) { return op.getDevice(); })
      .Case([](RowOp row) { return getDevice(row.getSource()); })
      .DefaultUnreachable("not an op that makes a buffer");
}

bool sched::isOnlyTransferred(mlir::BlockArgument argument) {
  return llvm::all_of(argument.getUsers(), llvm::IsaPred<SendOp, RecvOp>);
}

GPUConstants sched::listGPUConstants(mlir::ModuleOp module) {
  GPUConstants constants;
  module.walk([&](sched::ConstantOp op) {
    if (op.getDevice() != kHost)
      constants.insert({op.getKey(), op.getDevice()});
  });
  return constants;
}

SmallVector<StringRef> sched::getOpenDimensions(mlir::func::FuncOp entry) {
  SmallVector<StringRef> symbols;
  for (mlir::BlockArgument argument : entry.getArguments())
    if (!entry.getArgAttr(argument.getArgNumber(), kOutputAttr))
      for (Dim dim : getBufferType(argument).getContents().getShape())
        dim.collectSymbols(symbols);
  return symbols;
}

bool sched::isKnownInAdvance(ArrayRef<Dim> sizes,
                             ArrayRef<StringRef> openDimensions) {
  SmallVector<StringRef> symbols(openDimensions);
  for (Dim size : sizes)
    size.collectSymbols(symbols);
  return symbols.size() == openDimensions.size();
}

bool sched::isCheckedInAdvance(RequireOp op,
                               ArrayRef<StringRef> openDimensions) {
  SmallVector<StringRef> symbols(openDimensions);
  collectSymbols(op, symbols);
  return isa<mlir::func::FuncOp>(op->getParentOp()) &&
         symbols.size() == openDimensions.size();
}

LogicalResult PlaceOp::verify() {
  if (getOffset() < 0 || getOffset() % kAlignment != 0)
    return emitOpError("has offset ")
           << getOffset() << ", which is not a multiple of " << kAlignment;
  for (Value buffer : getAfter())
    if (!buffer.getDefiningOp<PlaceOp>() ||
        sched::getDevice(buffer) != getDevice())
      return emitOpError("must follow only buffers in the workspace");
  return success();
}

LogicalResult SendOp::verify() {
  if (getDevice(getSource()) == getDevice(getTarget()))
    return emitOpError("must go from one device to another");
  for (Operation *user : getTarget().getUsers())
    if (auto recv = dyn_cast<RecvOp>(user);
        recv && recv.getChannel() == getChannel() &&
        recv.getSource() == getSource() &&
        recv->getBlock() == (*this)->getBlock() &&
        (*this)->isBeforeInBlock(recv))
      return success();
  return emitOpError("has no recv after it in its block");
}

LogicalResult CallOp::verify() {
  // The planner may have reused a buffer that was made for another type.
  auto fits = [](mlir::Type type, Value) { return isa<TensorType>(type); };
  if (!llvm::equal(getSignature().getInputs(), getInputs(), fits) ||
      !llvm::equal(getSignature().getResults(), getOutputs(), fits))
    return emitOpError("needs a tensor in its signature for each buffer");
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(mlir::SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<mlir::func::FuncOp>(
      *this, getKernelAttr());
  if (!kernel)
    return emitOpError("names no kernel: ") << getKernelAttr();
  size_t count = getNumOperands() + getSizes().size();
  if (kernel.getNumArguments() != count)
    return emitOpError("passes ")
           << count << " arguments to a kernel that takes "
           << kernel.getNumArguments();
  for (int64_t index : getReusable())
    if (index < 0 || index >= std::ssize(getInputs()))
      return emitOpError("has no input ") << index << " to reuse";
  return success();
}
