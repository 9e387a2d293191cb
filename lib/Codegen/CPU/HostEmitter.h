//===- HostEmitter.h - What an entry's two functions share ----------------===//

#ifndef KILN_LIB_CODEGEN_CPU_HOSTEMITTER_H
#define KILN_LIB_CODEGEN_CPU_HOSTEMITTER_H

#include "kiln/Codegen/Common/Emitter.h"

#include "Sched/IR/Call.h"

#include <map>

namespace kiln::codegen::cpu {

/// Writes one of an entry's functions. Both begin with the context and the open
/// dimensions, and return a status as soon as anything fails.
class HostEmitter : public Emitter {
protected:
  HostEmitter(ModuleEmitter &module, mlir::func::FuncOp entry, StringRef suffix,
              int64_t argumentCount);

  Int evaluate(Dim dim);
  void assign(StringRef symbol, Int value);

  /// An f64 that is huge if evaluating `dim` in 64 bits could overflow.
  Value estimateMagnitude(Dim dim);
  /// `bytes`, or INT64_MAX if `magnitude` says that it overflowed.
  Int saturate(Int bytes, Value magnitude);

  /// Finds the offset of each buffer in its device's workspace, and returns the
  /// size of each workspace.
  std::map<Device, Int> placeBuffers(DenseMap<Value, Int> &offsets);

  /// Ends the current block with a branch to `onTrue` or `onFalse`.
  void branch(Value condition, mlir::Block *onTrue, mlir::Block *onFalse);
  mlir::Block *addBlock();

  /// Returns the status that `fail` gives, unless `condition` holds.
  void returnUnless(Value condition, function_ref<Value()> fail);
  void returnIfFailed(Value status);
  void check(Value condition, Operation *op, StringRef message,
             function_ref<Values()> getDetails);
  void emitRequire(RequireOp op);
  /// Kernels trust every shape, so no size may be negative.
  void checkSize(Dim size, Operation *op);
  Value getSuccess() { return getConstant(getI32IntegerAttr(0)); }

  /// `pointers` are those of the op's buffers.
  void emitCall(sched::CallOp op, ValueRange pointers);

  bool isOutput(mlir::BlockArgument argument);

  mlir::func::FuncOp source;
  SmallVector<StringRef> openDimensions;

private:
  Int evaluate(Dim dim, DenseMap<const DimAtom *, Int> &known);
  Int evaluate(const DimAtom *atom, DenseMap<const DimAtom *, Int> &known);
  Value getStorage(StringRef symbol);

  llvm::StringMap<Int> openValues;
  /// Stack space for the symbols that the program assigns.
  llvm::StringMap<Value> storage;
  /// Stack space for the arguments of any call of a C function.
  Value callSpace;
};

} // namespace kiln::codegen::cpu

#endif // KILN_LIB_CODEGEN_CPU_HOSTEMITTER_H
