//===- RunEmitter.h - Writes the function that runs an entry --------------===//

#ifndef KILN_LIB_CODEGEN_CPU_RUNEMITTER_H
#define KILN_LIB_CODEGEN_CPU_RUNEMITTER_H

#include "HostEmitter.h"

#include "Sched/IR/Exchange.h"

namespace kiln::codegen::cpu {

/// `Host.cpp` has the buffers and the ops on them, and `HostFlow.cpp` the
/// blocks.
class RunEmitter : public HostEmitter {
public:
  RunEmitter(ModuleEmitter &module, HostFunction &shared);
  explicit RunEmitter(RunEmitter *caller)
      : HostEmitter(caller), inputCount(caller->inputCount),
        launchFieldCount(caller->launchFieldCount) {}
  void run();

private:
  void findWorkspaces();
  Value reserve(Device device, int64_t slot, Int bytes, Value address);
  Value offerToMove(Value buffer, Value pointer);
  void emitBlock(mlir::Block &block);
  size_t countRun(ArrayRef<Operation *> ops);
  void emitRun(ArrayRef<Operation *> ops);
  void emitTimed(Operation *op);
  void emitOp(Operation *op);
  void emitLoop(mlir::Block &body, function_ref<Value()> goesOn,
                function_ref<void()> step);

  void emit(sched::ResizeOp op);
  void emit(sched::CopyOp op);
  void emit(sched::LaunchOp op);
  void emit(sched::CallOp op) {
    emitCall(op, llvm::map_to_vector(op.getOperands(), [&](Value buffer) {
               return getPointer(buffer);
             }));
  }
  void emit(sched::SendOp op);
  void emit(sched::RecvOp op);
  void emit(sched::ExchangeStartOp op);
  void emit(sched::ExchangeWaitOp op);
  void emit(sched::ExchangeAgreeOp op);
  void emit(sched::CheckOp op);
  void emit(sched::AssignOp op);
  void emit(sched::BindOp op);
  void emit(sched::IfOp op);
  void emit(sched::WhileOp op);
  void emit(sched::ForOp op);
  void emit(RequireOp op) {
    if (!sched::isCheckedInAdvance(op, openDimensions))
      emitRequire(op);
  }

  /// Finds an address anew for each use, so that no piece needs another's.
  Value getPointer(Value buffer);
  Value locate(mlir::BlockArgument argument);
  Value locate(sched::ConstantOp op);
  Value locate(sched::PlaceOp op);
  Value locate(sched::SlotOp op) { return load(getPointerType(), getKept(op)); }
  Value locate(sched::VariableOp op);
  Value locate(sched::RowOp op);
  /// Where the address of a buffer that is resized is kept.
  Value getKept(Value buffer) { return getField(shared.bufferFields, buffer); }

  Value loadBool(Value buffer) {
    return mlir::arith::TruncIOp::create(*this, getI1Type(),
                                         load(getI8Type(), getPointer(buffer)));
  }

  int64_t inputCount = 0, launchFieldCount = 0;
  /// The arguments of the kernel or exchange that is being started.
  Value fields;
  /// Stack space for the values of a `LaunchTable`.
  Value tableValues;
};

} // namespace kiln::codegen::cpu

#endif // KILN_LIB_CODEGEN_CPU_RUNEMITTER_H
