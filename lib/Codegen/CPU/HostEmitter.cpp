//===- HostEmitter.cpp - What an entry's two functions share --------------===//

#include "HostEmitter.h"

#include "kiln/abi.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <cstddef>

using mlir::arith::CmpIPredicate;
using mlir::func::FuncOp;
namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;

static_assert(kiln::sched::kAlignment == KILN_ABI_ALIGNMENT &&
              kiln::kMaxSymbolValue == KILN_ABI_MAX_DIM &&
              kiln::kHost == KILN_ABI_HOST);

namespace kiln::codegen::cpu {

static LLVM::LLVMFuncOp addEntryFunction(ModuleEmitter &module, FuncOp entry,
                                         StringRef suffix, int64_t count) {
  mlir::Builder builder(entry.getContext());
  return module.addFunction(
      entry.getName() + suffix, builder.getI32Type(),
      SmallVector<Type>(count, builder.getType<LLVM::LLVMPointerType>()),
      /*isPublic=*/true);
}

HostEmitter::HostEmitter(ModuleEmitter &module, FuncOp entry, StringRef suffix,
                         int64_t argumentCount)
    : Emitter(module, addEntryFunction(module, entry, suffix, argumentCount)),
      source(entry), openDimensions(sched::getOpenDimensions(entry)) {
  for (auto [index, symbol] : llvm::enumerate(openDimensions))
    openValues[symbol] =
        wrap(loadField(getI64Type(), getArgument(1), int64_t(index)));
}

bool HostEmitter::isOutput(mlir::BlockArgument argument) {
  return source.getArgAttr(argument.getArgNumber(), sched::kOutputAttr) !=
         nullptr;
}

//===----------------------------------------------------------------------===//
// Sizes
//===----------------------------------------------------------------------===//

Value HostEmitter::getStorage(StringRef symbol) {
  Value &field = storage[symbol];
  if (!field)
    field = allocateFields(1);
  return field;
}

void HostEmitter::assign(StringRef symbol, Int value) {
  store(getValue(value), getStorage(symbol));
}

Int HostEmitter::evaluate(const DimAtom *atom,
                          DenseMap<const DimAtom *, Int> &known) {
  if (atom->kind == DimAtom::Kind::Symbol)
    return openValues.contains(atom->name)
               ? openValues[atom->name]
               : wrap(load(getI64Type(), getStorage(atom->name)));
  if (known.contains(atom))
    return known[atom];
  Int lhs = evaluate(atom->lhs, known), rhs = evaluate(atom->rhs, known);
  if (atom->kind != DimAtom::Kind::FloorDiv)
    return known[atom] =
               atom->kind == DimAtom::Kind::Min ? min(lhs, rhs) : max(lhs, rhs);
  if (atom->lhs.isNonNegative() && rhs.asConstant().value_or(0) > 0)
    return known[atom] = lhs / rhs;
  Value isZero = compare(CmpIPredicate::eq, rhs, 0);
  Value quotient = arith::FloorDivSIOp::create(
      *this, getValue(lhs), getValue(select(isZero, 1, rhs)));
  return known[atom] = select(isZero, 0, wrap(quotient));
}

Int HostEmitter::evaluate(Dim dim, DenseMap<const DimAtom *, Int> &known) {
  Int sum = dim.getConstantTerm();
  for (const DimTerm &term : dim.getTerms()) {
    Int value = term.coefficient;
    for (const DimAtom *factor : term.factors)
      value = value * evaluate(factor, known);
    sum = sum + value;
  }
  return sum;
}

Int HostEmitter::evaluate(Dim dim) {
  DenseMap<const DimAtom *, Int> known;
  return evaluate(dim, known);
}

Value HostEmitter::estimateMagnitude(Dim dim) {
  auto getMagnitude = [&](int64_t number) {
    return getConstant(getF64FloatAttr(std::fabs(double(number))));
  };
  Value sum = getMagnitude(dim.getConstantTerm());
  for (const DimTerm &term : dim.getTerms()) {
    Value value = getMagnitude(term.coefficient);
    for (const DimAtom *factor : term.factors) {
      Value real = arith::SIToFPOp::create(
          *this, getF64Type(), getValue(evaluate(Dim::fromAtom(factor))));
      value = arith::MulFOp::create(*this, value,
                                    mlir::math::AbsFOp::create(*this, real));
    }
    sum = arith::AddFOp::create(*this, sum, value);
  }
  return sum;
}

Int HostEmitter::saturate(Int bytes, Value magnitude) {
  Value fits =
      arith::CmpFOp::create(*this, arith::CmpFPredicate::OLT, magnitude,
                            getConstant(getF64FloatAttr(0x1p62)));
  return select(fits, bytes, INT64_MAX);
}

std::map<Device, Int> HostEmitter::placeBuffers(DenseMap<Value, Int> &offsets) {
  DenseMap<Value, Int> ends;
  DenseMap<const DimAtom *, Int> known;
  std::map<Device, Int> totals;
  for (sched::PlaceOp place : source.getOps<sched::PlaceOp>()) {
    Int offset = place.getOffset();
    for (Value below : place.getAfter())
      offset = max(offset, ends.at(below));
    // The sizes in a branch that is not taken need not make sense.
    Int bytes = max(evaluate(place.getType().getByteSize(), known), 0);
    offsets[place] = offset;
    int64_t alignment = sched::getAlignment(place.getDevice());
    ends[place] = offset + ceilDiv(bytes, alignment) * alignment;
    totals[place.getDevice()] = max(totals[place.getDevice()], ends[place]);
  }
  return totals;
}

//===----------------------------------------------------------------------===//
// Checks
//===----------------------------------------------------------------------===//

mlir::Block *HostEmitter::addBlock() {
  return &getInsertionBlock()->getParent()->emplaceBlock();
}

void HostEmitter::branch(Value condition, mlir::Block *onTrue,
                         mlir::Block *onFalse) {
  LLVM::CondBrOp::create(*this, condition, onTrue, onFalse);
}

void HostEmitter::returnUnless(Value condition, function_ref<Value()> fail) {
  mlir::Block *failed = addBlock(), *passed = addBlock();
  branch(condition, passed, failed);
  setInsertionPointToEnd(failed);
  LLVM::ReturnOp::create(*this, fail());
  setInsertionPointToEnd(passed);
}

void HostEmitter::returnIfFailed(Value status) {
  returnUnless(
      arith::CmpIOp::create(*this, CmpIPredicate::eq, status, getSuccess()),
      [&] { return status; });
}

void HostEmitter::check(Value condition, Operation *op, StringRef message,
                        function_ref<Values()> getDetails) {
  returnUnless(condition, [&] {
    Values details = getDetails();
    Value fields = allocateFields(std::ssize(details));
    for (auto [index, detail] : llvm::enumerate(details))
      storeField(detail, fields, int64_t(index));
    auto getText = [&](StringRef text) -> Value {
      return LLVM::AddressOfOp::create(*this, module.getString(text));
    };
    return callService(offsetof(kiln_abi_services, fail), getI32Type(),
                       {getArgument(0), getText(getNodeName(op->getLoc())),
                        getText(message), fields,
                        getValue(std::ssize(details))});
  });
}

void HostEmitter::emitRequire(RequireOp op) {
  static constexpr CmpIPredicate predicates[] = {
      CmpIPredicate::eq,  CmpIPredicate::ne,  CmpIPredicate::slt,
      CmpIPredicate::sle, CmpIPredicate::sgt, CmpIPredicate::sge};
  Int lhs = evaluate(op.getLhs()), rhs = evaluate(op.getRhs());
  check(compare(predicates[static_cast<size_t>(op.getPredicate())], lhs, rhs),
        op, op.getMessage(), [&] {
          return llvm::map_to_vector(op.getDetails(), [&](Dim detail) {
            return getValue(evaluate(detail));
          });
        });
}

void HostEmitter::checkSize(Dim size, Operation *op) {
  if (size.isNonNegative())
    return;
  Int value = evaluate(size);
  check(compare(CmpIPredicate::sge, value, 0), op,
        "the inputs are too small: a tensor would have size {0}",
        [&] { return Values{getValue(value)}; });
}

} // namespace kiln::codegen::cpu
