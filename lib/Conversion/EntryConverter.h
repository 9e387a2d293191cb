//===- EntryConverter.h - Turns one entry into a host program -------------===//

#ifndef KILN_LIB_CONVERSION_ENTRYCONVERTER_H
#define KILN_LIB_CONVERSION_ENTRYCONVERTER_H

#include "KernelTable.h"

#include "Kiln/Fusion/FusionPlan.h"
#include "Kiln/IR/AllReduce.h"
#include "Kiln/IR/Extern.h"
#include "Sched/IR/SchedOps.h"

#include "mlir/IR/IRMapping.h"

namespace kiln {

struct VariablePlace {
  int64_t index;
  Device device;
};
using VariablePlaces = llvm::StringMap<VariablePlace>;

class EntryConverter {
public:
  EntryConverter(mlir::func::FuncOp entry, KernelTable &kernels,
                 const VariablePlaces &variablePlaces, bool profile)
      : entry(entry), kernels(kernels), variablePlaces(variablePlaces),
        profile(profile), builder(entry.getLoc(), entry.getContext()) {}
  LogicalResult run();

private:
  LogicalResult convertBlock(mlir::Block &block);
  LogicalResult convert(Operation *op);
  LogicalResult convert(FusionOp op);
  LogicalResult convert(ExternOp op);
  LogicalResult convert(AllReduceOp op);
  LogicalResult convert(IfOp op);
  LogicalResult convert(WhileOp op);
  LogicalResult convert(ScanOp op);

  /// Converts the block of `from` into a new one in `to`, and then runs
  /// `finish` on what it yields.
  LogicalResult convertRegion(mlir::Region &from, mlir::Region &to,
                              function_ref<void()> begin,
                              function_ref<void(ValueRange yielded)> finish);

  static sched::BufferType getBufferType(mlir::Type tensor) {
    return sched::BufferType::get(cast<TensorType>(tensor));
  }
  Value getBuffer(Value tensor) { return buffers.lookup(skipReshapes(tensor)); }
  SmallVector<Value> getBuffers(ValueRange tensors) {
    return llvm::map_to_vector(tensors,
                               [&](Value tensor) { return getBuffer(tensor); });
  }
  Value getVariable(StringRef name, mlir::Type type);
  Value allocate(mlir::Type type, Device device);
  /// Each buffer goes where the value of `sources` that fills it is made.
  void allocate(ValueRange tensors, ValueRange sources);
  void makeRoom(Value buffer, ArrayRef<Dim> shape);
  void copy(Value tensor, Value target);
  void transfer(Operation *op, ValueRange from, ValueRange to);
  void assignSizes(Operation *op, ValueRange from, ValueRange to);
  void finishLoop(Operation *op, ValueRange carried);

  mlir::func::FuncOp entry;
  KernelTable &kernels;
  const VariablePlaces &variablePlaces;
  bool profile;
  mlir::ImplicitLocOpBuilder builder;
  mlir::IRMapping buffers;
  llvm::StringMap<Value> variables;
  SmallVector<StringRef> openDimensions;
  int64_t exchangeCount = 0;
  /// Buffers are declared before this op, so that any part of the program can
  /// use any of them.
  Operation *declarationsEnd = nullptr;
};

} // namespace kiln

#endif // KILN_LIB_CONVERSION_ENTRYCONVERTER_H
