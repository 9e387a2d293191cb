//===- Emitter.h - Integers, loops and pointers in generated code ---------===//

#ifndef KILN_CODEGEN_COMMON_EMITTER_H
#define KILN_CODEGEN_COMMON_EMITTER_H

#include "kiln/Target/Target.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Builders.h"

namespace kiln::codegen {

using mlir::Type;
using mlir::Value;
using mlir::ValueRange;
using Values = SmallVector<Value>;

class Emitter;

/// An integer in generated code, or a number that is known now. Arithmetic
/// folds what it can, so one generator serves constant and run-time sizes, and
/// a constant size costs nothing.
///
/// In the same way, arithmetic among the integers of a function that launches a
/// GPU kernel stays in that function, and the kernel is passed the results that
/// it uses.
class Int {
public:
  Int(int64_t constant = 0) : constant(constant) {}
  Int(Emitter &emitter, Value value) : emitter(&emitter), value(value) {}

  std::optional<int64_t> asConstant() const {
    return value ? std::nullopt : std::optional(constant);
  }
  bool is(int64_t number) const { return asConstant() == number; }

private:
  friend class Emitter;
  friend Emitter &getEmitter(Int a, Int b);

  Emitter *emitter = nullptr;
  Value value;
  int64_t constant = 0;
};

Int operator+(Int a, Int b);
Int operator-(Int a, Int b);
Int operator*(Int a, Int b);
Int min(Int a, Int b);
Int max(Int a, Int b);
/// Neither operand is negative. A constant divisor of zero gives zero, since
/// such code never runs.
Int operator/(Int a, Int b);
Int operator%(Int a, Int b);
Int ceilDiv(Int a, Int b);
Int operator&(Int a, Int b);
Int operator^(Int a, Int b);
/// 2 to the power `exponent`.
Int exp2(Int exponent);
/// The least `n >= 0` with `exp2(n) >= a`.
Int ceilLog2(Int a);
inline Int roundUpToPowerOf2(Int a) { return exp2(ceilLog2(a)); }
Int product(ArrayRef<Int> factors);

/// The point of `grid` that is `index`-th in row-major order.
SmallVector<Int> delinearize(Int index, ArrayRef<Int> grid);

/// What the functions of one module share.
class ModuleEmitter {
public:
  ModuleEmitter(mlir::Operation *module, const Target &target)
      : target(target), symbols(module),
        builder(module->getLoc(), module->getContext()) {}

  /// Adds a symbol that is in no module yet, renaming it if it must.
  void add(mlir::Operation *symbol) { symbols.insert(symbol); }

  /// Adds an empty function that only this module can call, or a public one.
  mlir::LLVM::LLVMFuncOp addFunction(const Twine &name, Type result,
                                     ArrayRef<Type> arguments,
                                     bool isPublic = false);
  mlir::LLVM::LLVMFuncOp getLibraryFunction(StringRef name, Type result,
                                            ArrayRef<Type> arguments);

  /// The C string `text`; at least `bytes` zeros; the stored weight `key`.
  mlir::LLVM::GlobalOp getString(StringRef text);
  mlir::LLVM::GlobalOp getZeros(int64_t bytes);
  mlir::LLVM::GlobalOp getWeight(StringRef key);

  const Target &target;

private:
  mlir::LLVM::GlobalOp addGlobal(StringRef stem, int64_t bytes,
                                 mlir::LLVM::Linkage linkage,
                                 mlir::Attribute value);

  mlir::SymbolTable symbols;
  mlir::ImplicitLocOpBuilder builder;
  llvm::StringMap<mlir::LLVM::GlobalOp> strings, weights;
  DenseMap<int64_t, mlir::LLVM::GlobalOp> zeros;
  int64_t globalCount = 0;
};

/// On a global without a value: the key of the weight that fills it.
inline constexpr llvm::StringLiteral kWeightAttr = "kiln.weight";

/// Writes the body of one function.
class Emitter : public mlir::ImplicitLocOpBuilder {
public:
  Emitter(ModuleEmitter &module, mlir::LLVM::LLVMFuncOp function);
  virtual ~Emitter() = default;

  bool isOnGPU() const { return launcher != nullptr; }
  /// The type of an Int: i64, or i32 in a GPU kernel whose indices all fit.
  Type getIntType() const { return intType; }

  Value getArgument(unsigned index) { return entry->getArgument(index); }
  Value getConstant(mlir::TypedAttr value);
  Value getValue(Int number);
  Int wrap(Value value) { return {*this, resize(value, intType)}; }
  /// Truncates or sign-extends an integer.
  Value resize(Value value, Type type);
  /// For `operator/`, where an operand is not a constant.
  virtual Int divide(Int a, Int b);

  Value compare(mlir::arith::CmpIPredicate predicate, Int a, Int b);
  Value isLess(Int a, Int b) {
    return compare(mlir::arith::CmpIPredicate::slt, a, b);
  }
  Value isEqual(Int a, Int b) {
    return compare(mlir::arith::CmpIPredicate::eq, a, b);
  }
  Int select(Value condition, Int a, Int b);
  /// The conjunction of two conditions, of which a null one holds.
  Value both(Value a, Value b);

  /// `for (i = begin; i < end; i += step)`, with values carried round the loop.
  /// A loop of one or no known trips is not emitted as a loop.
  using CarryingBody = function_ref<Values(Int index, ValueRange carried)>;
  Values loop(Int begin, Int end, Int step, ValueRange carried,
              CarryingBody body);
  void loop(Int begin, Int end, Int step, function_ref<void(Int)> body);

  /// As `loop` with a step of 1, unrolled if it has at most `limit` known
  /// trips.
  Values unroll(Int begin, Int end, int64_t limit, ValueRange carried,
                CarryingBody body);

  /// `condition ? body() : otherwise`.
  Values when(Value condition, ValueRange otherwise,
              function_ref<Values()> body);
  void when(Value condition, function_ref<void()> body);
  /// `condition ? onTrue() : onFalse()`.
  void choose(Value condition, function_ref<void()> onTrue,
              function_ref<void()> onFalse);

  /// Emits `count` independent pieces of code with their ops taking turns. A
  /// CPU looks too short a way ahead to overlap long chains that come one by
  /// one.
  void interleave(int64_t count, function_ref<void(int64_t)> emit);

  Type getPointerType();
  /// `pointer + index`, in elements of `type`.
  Value advance(Value pointer, Type type, Int index);
  /// On a CPU, loads and stores assume the alignment of an element. A GPU has
  /// no unaligned access, so a vector there is aligned to its size or 16 bytes.
  Value load(Type type, Value pointer);
  void store(Value value, Value pointer);
  /// Entry `index` of an array of 8-byte fields.
  Value loadField(Type type, Value array, int64_t index);
  void storeField(Value value, Value array, int64_t index);
  /// Stack space for `count` 8-byte fields, made once on entry.
  Value allocateFields(int64_t count);
  /// The same for `bytes`, which start on a cache line.
  Value allocateBytes(int64_t bytes);

  /// Calls the runtime function at `offset` in `kiln_abi_services`. The first
  /// argument is the context.
  Value callService(size_t offset, Type result, ValueRange arguments);

  ModuleEmitter &module;
  const Target &target;

protected:
  /// For a GPU kernel that the code of `launcher` starts.
  Emitter(ModuleEmitter &module, mlir::Block &entry, Emitter &launcher,
          Type intType);
  /// Brings an integer of the launcher into the kernel.
  virtual Value capture(Int number);
  bool isFromLauncher(Int number) const {
    return number.value && number.emitter != this;
  }

private:
  unsigned getAlignment(Type type) const;

  Emitter *launcher = nullptr;
  Type intType;
  mlir::Block *entry;
  DenseMap<mlir::Attribute, Value> constants;
};

} // namespace kiln::codegen

#endif // KILN_CODEGEN_COMMON_EMITTER_H
