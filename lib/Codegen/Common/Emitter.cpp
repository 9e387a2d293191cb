//===- Emitter.cpp - Integers, loops and pointers in generated code -------===//

#include "kiln/Codegen/Common/Emitter.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;

namespace kiln::codegen {

//===----------------------------------------------------------------------===//
// Int
//===----------------------------------------------------------------------===//

/// The function in which both can be had.
Emitter &getEmitter(Int a, Int b) {
  return *(!a.emitter || (b.emitter && b.emitter->isOnGPU()) ? b : a).emitter;
}

template <typename Op>
static Int emitBinary(Int a, Int b) {
  Emitter &e = getEmitter(a, b);
  Value x = e.getValue(a);
  return e.wrap(Op::create(e, x, e.getValue(b)));
}

static std::optional<std::pair<int64_t, int64_t>> getConstants(Int a, Int b) {
  if (!a.asConstant() || !b.asConstant())
    return std::nullopt;
  return std::pair(*a.asConstant(), *b.asConstant());
}

Int operator+(Int a, Int b) {
  if (auto known = getConstants(a, b))
    return int64_t(uint64_t(known->first) + uint64_t(known->second));
  return a.is(0) ? b : b.is(0) ? a : emitBinary<arith::AddIOp>(a, b);
}

Int operator-(Int a, Int b) {
  return b.asConstant() ? a + b * -1 : emitBinary<arith::SubIOp>(a, b);
}

Int operator*(Int a, Int b) {
  if (auto known = getConstants(a, b))
    return int64_t(uint64_t(known->first) * uint64_t(known->second));
  if (a.is(0) || b.is(0))
    return 0;
  return a.is(1) ? b : b.is(1) ? a : emitBinary<arith::MulIOp>(a, b);
}

Int min(Int a, Int b) {
  auto known = getConstants(a, b);
  return known ? std::min(known->first, known->second)
               : emitBinary<arith::MinSIOp>(a, b);
}

Int max(Int a, Int b) {
  auto known = getConstants(a, b);
  return known ? std::max(known->first, known->second)
               : emitBinary<arith::MaxSIOp>(a, b);
}

Int operator/(Int a, Int b) {
  if (a.is(0) || b.is(0))
    return 0;
  if (auto known = getConstants(a, b))
    return known->first / known->second;
  return b.is(1) ? a : getEmitter(a, b).divide(a, b);
}

Int operator%(Int a, Int b) {
  if (a.is(0) || b.is(0) || b.is(1))
    return 0;
  if (auto known = getConstants(a, b))
    return known->first % known->second;
  if (getEmitter(a, b).isOnGPU() && !b.asConstant())
    return a - a / b * b;
  return emitBinary<arith::RemUIOp>(a, b);
}

Int ceilDiv(Int a, Int b) { return (a + (b - 1)) / b; }

Int operator&(Int a, Int b) {
  auto known = getConstants(a, b);
  return known ? known->first & known->second : emitBinary<arith::AndIOp>(a, b);
}

Int operator^(Int a, Int b) {
  auto known = getConstants(a, b);
  return known ? known->first ^ known->second : emitBinary<arith::XOrIOp>(a, b);
}

Int exp2(Int exponent) {
  std::optional<int64_t> known = exponent.asConstant();
  return known ? int64_t(1) << *known : emitBinary<arith::ShLIOp>(1, exponent);
}

Int ceilLog2(Int a) {
  a = max(a, 1);
  if (std::optional<int64_t> known = a.asConstant())
    return llvm::Log2_64_Ceil(*known);
  Emitter &e = getEmitter(a, a);
  Value zeros = LLVM::CountLeadingZerosOp::create(
      e, e.getIntType(), e.getValue(a - 1), /*is_zero_poison=*/false);
  return e.getIntType().getIntOrFloatBitWidth() - e.wrap(zeros);
}

Int product(ArrayRef<Int> factors) {
  return std::accumulate(factors.begin(), factors.end(), Int(1),
                         std::multiplies());
}

SmallVector<Int> delinearize(Int index, ArrayRef<Int> grid) {
  SmallVector<Int> point(grid.size());
  const Int *outermost = llvm::find_if(grid, [](Int n) { return !n.is(1); });
  for (size_t axis : llvm::reverse(llvm::seq(grid.size()))) {
    if (&grid[axis] == outermost) {
      point[axis] = index;
      break;
    }
    point[axis] = index % grid[axis];
    index = index / grid[axis];
  }
  return point;
}

//===----------------------------------------------------------------------===//
// ModuleEmitter
//===----------------------------------------------------------------------===//

LLVM::LLVMFuncOp ModuleEmitter::addFunction(const Twine &name, Type result,
                                            ArrayRef<Type> arguments,
                                            bool isPublic) {
  auto function = LLVM::LLVMFuncOp::create(
      builder, name.str(),
      LLVM::LLVMFunctionType::get(
          result ? result : builder.getType<LLVM::LLVMVoidType>(), arguments),
      isPublic ? LLVM::Linkage::External : LLVM::Linkage::Internal);
  function.setNoUnwind(true);
  symbols.insert(function);
  return function;
}

LLVM::LLVMFuncOp ModuleEmitter::getLibraryFunction(StringRef name, Type result,
                                                   ArrayRef<Type> arguments) {
  if (auto known = symbols.lookup<LLVM::LLVMFuncOp>(name))
    return known;
  return addFunction(name, result, arguments, /*isPublic=*/true);
}

LLVM::GlobalOp ModuleEmitter::addGlobal(StringRef stem, int64_t bytes,
                                        LLVM::Linkage linkage,
                                        Attribute value) {
  auto global = LLVM::GlobalOp::create(
      builder, LLVM::LLVMArrayType::get(builder.getI8Type(), bytes),
      /*isConstant=*/true, linkage, (stem + "." + Twine(globalCount++)).str(),
      value);
  symbols.insert(global);
  return global;
}

LLVM::GlobalOp ModuleEmitter::getString(StringRef text) {
  LLVM::GlobalOp &global = strings[text];
  if (!global)
    global = addGlobal("text", std::ssize(text) + 1, LLVM::Linkage::Private,
                       builder.getStringAttr(text.str() + '\0'));
  return global;
}

LLVM::GlobalOp ModuleEmitter::getZeros(int64_t bytes) {
  bytes = int64_t(llvm::PowerOf2Ceil(std::max<int64_t>(bytes, 4096)));
  LLVM::GlobalOp &global = zeros[bytes];
  if (!global)
    global = addGlobal("zeros", bytes, LLVM::Linkage::Private,
                       builder.getAttr<LLVM::ZeroAttr>());
  global.setAlignment(64);
  return global;
}

LLVM::GlobalOp ModuleEmitter::getWeight(StringRef key) {
  LLVM::GlobalOp &global = weights[key];
  if (!global) {
    global = addGlobal("weight", 0, LLVM::Linkage::External, nullptr);
    global->setAttr(kWeightAttr, builder.getStringAttr(key));
  }
  return global;
}

//===----------------------------------------------------------------------===//
// Emitter
//===----------------------------------------------------------------------===//

Emitter::Emitter(ModuleEmitter &module, LLVM::LLVMFuncOp function)
    : ImplicitLocOpBuilder(UnknownLoc::get(function.getContext()),
                           function.getContext()),
      module(module), target(module.target), intType(getI64Type()),
      entry(function.addEntryBlock(*this)) {
  setInsertionPointToEnd(entry);
}

Emitter::Emitter(ModuleEmitter &module, Block &entry, Emitter &launcher,
                 Type intType)
    : ImplicitLocOpBuilder(launcher.getLoc(), launcher.getContext()),
      module(module), target(module.target), launcher(&launcher),
      intType(intType), entry(&entry) {
  setInsertionPointToEnd(&entry);
}

Value Emitter::getConstant(TypedAttr value) {
  Value &constant = constants[value];
  if (!constant) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(entry);
    constant = arith::ConstantOp::create(*this, value);
  }
  return constant;
}

Value Emitter::getValue(Int number) {
  if (number.value)
    return isFromLauncher(number) ? capture(number) : number.value;
  return getConstant(
      getIntegerAttr(intType, APInt(64, number.constant, /*isSigned=*/true)
                                  .trunc(intType.getIntOrFloatBitWidth())));
}

Value Emitter::capture(Int) {
  llvm_unreachable("only a GPU kernel uses integers of another function");
}

Value Emitter::resize(Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (value.getType().getIntOrFloatBitWidth() > type.getIntOrFloatBitWidth())
    return arith::TruncIOp::create(*this, type, value);
  return arith::ExtSIOp::create(*this, type, value);
}

Int Emitter::divide(Int a, Int b) { return emitBinary<arith::DivUIOp>(a, b); }

Value Emitter::compare(arith::CmpIPredicate predicate, Int a, Int b) {
  if (auto known = getConstants(a, b))
    return getConstant(getBoolAttr(
        arith::applyCmpPredicate(predicate, APInt(64, known->first, true),
                                 APInt(64, known->second, true))));
  return arith::CmpIOp::create(*this, predicate, getValue(a), getValue(b));
}

Int Emitter::select(Value condition, Int a, Int b) {
  if (matchPattern(condition, m_Constant()))
    return matchPattern(condition, m_Zero()) ? b : a;
  return wrap(
      arith::SelectOp::create(*this, condition, getValue(a), getValue(b)));
}

Value Emitter::both(Value a, Value b) {
  if (!a || !b)
    return a ? a : b;
  if (matchPattern(a, m_Constant()))
    std::swap(a, b);
  return createOrFold<arith::AndIOp>(a, b);
}

Values Emitter::loop(Int begin, Int end, Int step, ValueRange carried,
                     CarryingBody body) {
  if (auto known = getConstants(begin, end)) {
    if (known->first >= known->second)
      return carried;
    if (known->second - known->first <= step.asConstant().value_or(1))
      return body(begin, carried);
  }
  auto emitBody = [&](OpBuilder &, Location, Value index, ValueRange values) {
    scf::YieldOp::create(*this, body(wrap(index), values));
  };
  return scf::ForOp::create(*this, getValue(begin), getValue(end),
                            getValue(step), carried, emitBody)
      .getResults();
}

void Emitter::loop(Int begin, Int end, Int step, function_ref<void(Int)> body) {
  loop(begin, end, step, {}, [&](Int index, ValueRange) {
    body(index);
    return Values();
  });
}

Values Emitter::unroll(Int begin, Int end, int64_t limit, ValueRange carried,
                       CarryingBody body) {
  auto known = getConstants(begin, end);
  if (!known || known->second - known->first > limit)
    return loop(begin, end, 1, carried, body);
  Values values = carried;
  for (int64_t index = known->first; index < known->second; ++index)
    values = body(index, values);
  return values;
}

Values Emitter::when(Value condition, ValueRange otherwise,
                     function_ref<Values()> body) {
  if (matchPattern(condition, m_Constant()))
    return matchPattern(condition, m_Zero()) ? Values(otherwise) : body();
  return scf::IfOp::create(
             *this, condition,
             [&](OpBuilder &, Location) {
               scf::YieldOp::create(*this, body());
             },
             [&](OpBuilder &, Location) {
               scf::YieldOp::create(*this, otherwise);
             })
      .getResults();
}

void Emitter::when(Value condition, function_ref<void()> body) {
  when(condition, {}, [&] {
    body();
    return Values();
  });
}

void Emitter::choose(Value condition, function_ref<void()> onTrue,
                     function_ref<void()> onFalse) {
  if (matchPattern(condition, m_Constant()))
    return matchPattern(condition, m_Zero()) ? onFalse() : onTrue();
  auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/true);
  InsertionGuard guard(*this);
  setInsertionPointToStart(branch.thenBlock());
  onTrue();
  setInsertionPointToStart(branch.elseBlock());
  onFalse();
}

void Emitter::interleave(int64_t count, function_ref<void(int64_t)> emit) {
  std::vector<Block> pieces(count);
  for (auto [index, piece] : llvm::enumerate(pieces)) {
    InsertionGuard guard(*this);
    setInsertionPointToEnd(&piece);
    emit(int64_t(index));
  }
  while (llvm::any_of(pieces, [](Block &piece) { return !piece.empty(); }))
    for (Block &piece : pieces)
      if (!piece.empty())
        piece.front().moveBefore(getInsertionBlock(), getInsertionPoint());
}

Type Emitter::getPointerType() { return getType<LLVM::LLVMPointerType>(); }

Value Emitter::advance(Value pointer, Type type, Int index) {
  if (index.is(0))
    return pointer;
  return LLVM::GEPOp::create(*this, pointer.getType(), type, pointer,
                             ValueRange(getValue(index)));
}

unsigned Emitter::getAlignment(Type type) const {
  Type element = getElementTypeOrSelf(type);
  unsigned bytes =
      element.isIntOrFloat() ? element.getIntOrFloatBitWidth() / 8 : 8;
  auto vector = dyn_cast<VectorType>(type);
  return vector && isOnGPU()
             ? llvm::MinAlign(bytes * vector.getNumElements(), 16)
             : bytes;
}

Value Emitter::load(Type type, Value pointer) {
  return LLVM::LoadOp::create(*this, type, pointer, getAlignment(type));
}

void Emitter::store(Value value, Value pointer) {
  LLVM::StoreOp::create(*this, value, pointer, getAlignment(value.getType()));
}

Value Emitter::loadField(Type type, Value array, int64_t index) {
  return load(type, advance(array, getI64Type(), index));
}

void Emitter::storeField(Value value, Value array, int64_t index) {
  store(value, advance(array, getI64Type(), index));
}

Value Emitter::allocateFields(int64_t count) {
  Value size = getValue(count);
  InsertionGuard guard(*this);
  setInsertionPointAfterValue(size);
  return LLVM::AllocaOp::create(*this, getPointerType(), getI64Type(), size, 8);
}

Value Emitter::allocateBytes(int64_t bytes) {
  Value memory = allocateFields(llvm::divideCeil(bytes, 8));
  memory.getDefiningOp<LLVM::AllocaOp>().setAlignment(64);
  return memory;
}

Value Emitter::callService(size_t offset, Type result, ValueRange arguments) {
  Value services = load(getPointerType(), arguments.front());
  Values operands = {
      loadField(getPointerType(), services, int64_t(offset) / 8)};
  llvm::append_range(operands, arguments);
  auto type = LLVM::LLVMFunctionType::get(
      result ? result : getType<LLVM::LLVMVoidType>(),
      llvm::to_vector(arguments.getTypes()));
  return LLVM::CallOp::create(*this, type, operands).getResult();
}

} // namespace kiln::codegen
