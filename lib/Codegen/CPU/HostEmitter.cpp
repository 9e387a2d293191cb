//===- HostEmitter.cpp - What an entry's two functions share --------------===//

#include "HostEmitter.h"

#include "Sched/IR/Limit.h"
#include "kiln/abi.h"
#include "kiln/runtime.h"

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

//===----------------------------------------------------------------------===//
// Pieces and the frame
//===----------------------------------------------------------------------===//

/// A larger frame is kept in the instance: the caller's stack may be small.
static constexpr int64_t kMaxFieldsOnStack = 2048;

static constexpr int64_t kVeryManyOps = 2048;

/// One with many operands counts as several.
int64_t countOps(Operation *root) {
  int64_t count = 0;
  root->walk([&](Operation *op) {
    if (!isDeclaration(op))
      count += 1 + op->getNumOperands() / 8;
  });
  return count;
}

HostFunction::HostFunction(FuncOp source, const HostLayout &layout,
                           const HostLinks &links)
    : source(source), layout(layout), links(links),
      openDimensions(sched::getOpenDimensions(source)),
      isVeryLong(countOps(source) >= kVeryManyOps),
      fieldCount(layout.fieldCount) {}

static LLVM::LLVMFuncOp addFunction(ModuleEmitter &module, FuncOp entry,
                                    const Twine &name, int64_t pointerCount,
                                    bool isPublic) {
  mlir::Builder builder(entry.getContext());
  return module.addFunction(
      name, builder.getI32Type(),
      SmallVector<Type>(pointerCount, builder.getType<LLVM::LLVMPointerType>()),
      isPublic);
}

HostEmitter::HostEmitter(ModuleEmitter &module, HostFunction &shared,
                         LLVM::LLVMFuncOp function, int64_t argumentCount)
    : Emitter(module, function), shared(shared), source(shared.source),
      openDimensions(shared.openDimensions), function(function),
      argumentCount(argumentCount) {}

HostEmitter::HostEmitter(ModuleEmitter &module, HostFunction &shared,
                         StringRef suffix, int64_t argumentCount)
    : HostEmitter(module, shared,
                  addFunction(module, shared.source,
                              shared.source.getName() + suffix, argumentCount,
                              /*isPublic=*/true),
                  argumentCount) {}

HostEmitter::HostEmitter(HostEmitter *caller)
    : HostEmitter(caller->module, caller->shared,
                  addFunction(caller->module, caller->source,
                              caller->function.getName() + "." +
                                  Twine(caller->shared.pieceCount++),
                              caller->argumentCount + 1, /*isPublic=*/false),
                  caller->argumentCount) {
  frame = getArgument(argumentCount);
  function.setNoInline(true);
  function.setOptimizeNone(shared.isVeryLong);
}

size_t HostEmitter::countInPiece(ArrayRef<int64_t> weights) {
  size_t count = 1;
  int64_t total = weights.front();
  while (count < weights.size() && total + weights[count] <= kOpsPerPiece)
    total += weights[count++];
  return count;
}

void HostEmitter::callPiece(HostEmitter &piece) {
  LLVM::ReturnOp::create(piece, piece.getSuccess());
  Values arguments(function.getArguments().take_front(argumentCount));
  arguments.push_back(frame);
  returnIfFailed(
      LLVM::CallOp::create(*this, piece.function, arguments).getResult());
}

Value HostEmitter::allocateFrame() {
  if (shared.fieldCount <= kMaxFieldsOnStack)
    return allocateFields(shared.fieldCount);
  int64_t slot = 0;
  for (sched::SlotOp op : source.getOps<sched::SlotOp>())
    slot = std::max(slot, op.getIndex() + 1);
  Value address = allocateFields(1);
  returnIfFailed(callService(offsetof(kiln_abi_services, reserve), getI32Type(),
                             {getArgument(0), getValue(slot),
                              getValue(8 * shared.fieldCount), address}));
  return load(getPointerType(), address);
}

void HostEmitter::emitFunction(function_ref<void()> emitBody) {
  // The size of the frame is known only once the body has been written.
  mlir::Block *start = getInsertionBlock(), *body = addBlock();
  frame = body->addArgument(getPointerType(), getLoc());
  setInsertionPointToEnd(body);
  emitBody();
  LLVM::ReturnOp::create(*this, getSuccess());
  setInsertionPointToEnd(start);
  Value memory = allocateFrame();
  LLVM::BrOp::create(*this, ValueRange(memory), body);
}

//===----------------------------------------------------------------------===//
// Sizes
//===----------------------------------------------------------------------===//

void HostEmitter::assign(StringRef symbol, Int value) {
  store(getValue(value), getField(shared.symbolFields, symbol));
}

Int HostEmitter::loadSymbol(StringRef symbol) {
  const StringRef *open = llvm::find(openDimensions, symbol);
  return wrap(open == openDimensions.end()
                  ? load(getI64Type(), getField(shared.symbolFields, symbol))
                  : loadField(getI64Type(), getArgument(1),
                              open - openDimensions.begin()));
}

Int HostEmitter::evaluate(const DimAtom *atom,
                          DenseMap<const DimAtom *, Int> &known) {
  if (known.contains(atom))
    return known[atom];
  if (atom->kind == DimAtom::Kind::Symbol)
    return known[atom] = loadSymbol(atom->name);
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

Int HostEmitter::getOffset(HostLayout::Offset offset) {
  return offset.field ? wrap(load(getI64Type(), getField(*offset.field)))
                      : offset.least;
}

void HostEmitter::emitStep(const HostLayout::Step &step) {
  // The sizes in a branch that is not taken need not make sense.
  Int bytes = max(evaluate(step.bytes), 0);
  Int end = getOffset(step.start) +
            ((bytes + (step.alignment - 1)) & -step.alignment);
  Int highest =
      max(step.isFirst ? step.target.least : getOffset(step.target), end);
  store(getValue(highest), getField(*step.target.field));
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
    Value status =
        callService(offsetof(kiln_abi_services, fail), getI32Type(),
                    {getArgument(0), getText(getNodeName(op->getLoc())),
                     getText(message), fields, getValue(std::ssize(details))});
    return op->hasAttr(sched::kLimitAttr)
               ? getConstant(getI32IntegerAttr(KILN_OUT_OF_MEMORY))
               : status;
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
