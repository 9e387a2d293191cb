//===- HostEmitter.h - What an entry's two functions share ----------------===//
//
// LLVM takes more than linear time over one long function, so a long program is
// cut into pieces. Each is a function of the same arguments, and of the frame:
// an array of 8-byte fields with all that the program computes and keeps. In a
// short program, LLVM makes registers of them.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_CODEGEN_CPU_HOSTEMITTER_H
#define KILN_LIB_CODEGEN_CPU_HOSTEMITTER_H

#include "Host.h"
#include "HostLayout.h"

#include "Sched/IR/Call.h"

namespace kiln::codegen::cpu {

/// Enough that the call of a piece costs nothing beside its work.
inline constexpr int64_t kOpsPerPiece = 128;

/// What the pieces of one of an entry's functions share.
struct HostFunction {
  HostFunction(mlir::func::FuncOp source, const HostLayout &layout,
               const HostLinks &links);

  mlir::func::FuncOp source;
  const HostLayout &layout;
  const HostLinks &links;
  SmallVector<StringRef> openDimensions;
  /// Whether the program has so many ops that the time to compile them counts
  /// for more than the few nanoseconds that each could save.
  bool isVeryLong;

  /// The frame starts with the fields of `layout`. The rest hold the symbols
  /// that the program assigns, the addresses of the buffers that it resizes,
  /// and those of the GPUs' workspaces.
  int64_t fieldCount;
  llvm::StringMap<int64_t> symbolFields;
  DenseMap<Value, int64_t> bufferFields;
  DenseMap<Device, int64_t> workspaceFields;

  int64_t pieceCount = 0;
  /// What plays tables of launches on the host and on GPUs, once it is needed.
  std::array<mlir::LLVM::LLVMFuncOp, 2> players;
  /// The stack space that any call of a C function needs, once it is known.
  int64_t callBytes = 0;
};

/// Writes one of an entry's functions, or a piece of one. All begin with the
/// context and the open dimensions, and return a status as soon as anything
/// fails.
class HostEmitter : public Emitter {
protected:
  HostEmitter(ModuleEmitter &module, HostFunction &shared, StringRef suffix,
              int64_t argumentCount);
  /// For a new piece of what `caller` writes.
  explicit HostEmitter(HostEmitter *caller);

  /// Writes the whole function: what `emitBody` does, with a frame around it.
  void emitFunction(function_ref<void()> emitBody);

  /// Calls `emit(emitter, i)` for each of `weights`, which count ops. The
  /// emitter is this one if they are few, and else that of a piece.
  template <typename Self, typename Emit>
  void emitInPieces(ArrayRef<int64_t> weights, Emit emit) {
    for (size_t begin = 0, end = 0; begin < weights.size(); begin = end) {
      end = begin + countInPiece(weights.drop_front(begin));
      std::optional<Self> piece;
      if (end - begin < weights.size())
        piece.emplace(static_cast<Self *>(this));
      for (size_t index : llvm::seq(begin, end))
        emit(piece ? *piece : static_cast<Self &>(*this), index);
      if (piece)
        callPiece(*piece);
    }
  }

  /// The same for `items` that are each as much code as an op.
  template <typename Self, typename Items, typename Emit>
  void emitEach(const Items &items, Emit emit) {
    emitInPieces<Self>(SmallVector<int64_t>(items.size(), 1),
                       [&](Self &e, size_t index) { emit(e, items[index]); });
  }

  /// The address of a field of the frame.
  Value getField(int64_t index) { return advance(frame, getI64Type(), index); }
  /// That of the field which `fields` has for `key`, or is now given.
  template <typename Map, typename Key>
  Value getField(Map &fields, Key key) {
    auto [field, isNew] = fields.try_emplace(key, shared.fieldCount);
    shared.fieldCount += isNew;
    return getField(field->second);
  }

  Int evaluate(Dim dim);
  void assign(StringRef symbol, Int value);

  /// An f64 that is huge if evaluating `dim` in 64 bits could overflow.
  Value estimateMagnitude(Dim dim);
  /// `bytes`, or INT64_MAX if `magnitude` says that it overflowed.
  Int saturate(Int bytes, Value magnitude);

  /// Fills the fields of the layout, which `getOffset` needs.
  template <typename Self>
  void placeBuffers() {
    emitEach<Self>(shared.layout.steps,
                   [](HostEmitter &e, const auto &step) { e.emitStep(step); });
  }
  Int getOffset(HostLayout::Offset offset);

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

  HostFunction &shared;
  mlir::func::FuncOp source;
  ArrayRef<StringRef> openDimensions;

private:
  HostEmitter(ModuleEmitter &module, HostFunction &shared,
              mlir::LLVM::LLVMFuncOp function, int64_t argumentCount);

  /// How many of the first of `weights` make one piece.
  static size_t countInPiece(ArrayRef<int64_t> weights);
  void callPiece(HostEmitter &piece);
  Value allocateFrame();
  void emitStep(const HostLayout::Step &step);

  Int evaluate(Dim dim, DenseMap<const DimAtom *, Int> &known);
  Int evaluate(const DimAtom *atom, DenseMap<const DimAtom *, Int> &known);
  Int loadSymbol(StringRef symbol);

  mlir::LLVM::LLVMFuncOp function;
  /// Those that the runtime passes, which leaves out the frame.
  int64_t argumentCount;
  Value frame;
  /// Stack space for the arguments of any call of a C function.
  Value callSpace;
};

/// Emits the `plan` function of `kiln_abi_entry`.
void generatePlan(ModuleEmitter &module, HostFunction shared);

/// Whether `op` only names a buffer, and so has no code.
inline bool isDeclaration(Operation *op) { return op->getNumResults() > 0; }

/// The ops within `root` that have code, itself included.
int64_t countOps(Operation *root);

inline ArrayRef<Dim> getBufferShape(Value buffer) {
  return sched::getBufferType(buffer).getContents().getShape();
}

} // namespace kiln::codegen::cpu

#endif // KILN_LIB_CODEGEN_CPU_HOSTEMITTER_H
