//===- Host.cpp - The host program as machine code ------------------------===//

#include "Host.h"

#include "Sched/IR/SchedOps.h"
#include "kiln/abi.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <cstddef>

using mlir::arith::CmpIPredicate;
using mlir::func::FuncOp;
namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;

static_assert(kiln::sched::kAlignment == KILN_ABI_ALIGNMENT &&
              kiln::kMaxSymbolValue == KILN_ABI_MAX_DIM);

namespace kiln::cpu {
namespace {

/// Writes one of an entry's functions. Both begin with the context and the open
/// dimensions, and are straight-line code with an exit for each check.
class HostEmitter : public Emitter {
public:
  HostEmitter(ModuleEmitter &module, FuncOp entry, StringRef suffix,
              int64_t argumentCount);

  void emitPlan();
  LogicalResult emitRun(const LaunchFunctions &launches);

private:
  Int evaluate(Dim dim);
  Int evaluate(const DimAtom *atom);
  Value estimateMagnitude(Dim dim);
  Int placeBuffers();
  void emitLaunch(sched::LaunchOp op, LLVM::LLVMFuncOp function, Value fields);

  /// Fails the call unless `condition` holds.
  void check(Value condition, Operation *source, StringRef message,
             function_ref<Values()> getDetails);
  void returnStatus() {
    LLVM::ReturnOp::create(*this, getConstant(getI32IntegerAttr(0)));
  }

  FuncOp source;
  DenseMap<const DimAtom *, Int> atoms;
  DenseMap<Value, Int> offsets;
  DenseMap<Value, Value> pointers;
};

} // namespace

static LLVM::LLVMFuncOp addEntryFunction(ModuleEmitter &module, FuncOp entry,
                                         StringRef suffix, int64_t count) {
  mlir::Builder builder(entry.getContext());
  return module.addFunction(
      entry.getName() + suffix, builder.getI32Type(),
      SmallVector<Type>(count, builder.getType<LLVM::LLVMPointerType>()),
      /*isPublic=*/true);
}

static bool isOutput(FuncOp entry, mlir::BlockArgument argument) {
  return entry.getArgAttr(argument.getArgNumber(), sched::kOutputAttr) !=
         nullptr;
}

static ArrayRef<Dim> getBufferShape(Value buffer) {
  return sched::getBufferType(buffer).getContents().getShape();
}

HostEmitter::HostEmitter(ModuleEmitter &module, FuncOp entry, StringRef suffix,
                         int64_t argumentCount)
    : Emitter(module, addEntryFunction(module, entry, suffix, argumentCount)),
      source(entry) {
  SmallVector<StringRef> symbols;
  for (mlir::BlockArgument argument : entry.getArguments())
    if (!isOutput(entry, argument))
      for (Dim dim : getBufferShape(argument))
        dim.collectSymbols(symbols);
  for (auto [index, symbol] : llvm::enumerate(symbols))
    atoms[Dim::symbol(symbol).asAtom()] =
        wrap(loadField(getI64Type(), getArgument(1), int64_t(index)));
}

Int HostEmitter::evaluate(const DimAtom *atom) {
  if (auto known = atoms.find(atom); known != atoms.end())
    return known->second;
  assert(atom->kind != DimAtom::Kind::Symbol && "no input has this symbol");
  Int lhs = evaluate(atom->lhs), rhs = evaluate(atom->rhs);
  if (atom->kind != DimAtom::Kind::FloorDiv)
    return atoms[atom] =
               atom->kind == DimAtom::Kind::Min ? min(lhs, rhs) : max(lhs, rhs);
  Value isZero = compare(CmpIPredicate::eq, rhs, 0);
  Value quotient = arith::FloorDivSIOp::create(
      *this, getValue(lhs), getValue(select(isZero, 1, rhs)));
  return atoms[atom] = select(isZero, 0, wrap(quotient));
}

Int HostEmitter::evaluate(Dim dim) {
  Int sum = dim.getConstantTerm();
  for (const DimTerm &term : dim.getTerms()) {
    Int value = term.coefficient;
    for (const DimAtom *factor : term.factors)
      value = value * evaluate(factor);
    sum = sum + value;
  }
  return sum;
}

/// An f64 that is huge if evaluating `dim` in 64 bits could overflow.
Value HostEmitter::estimateMagnitude(Dim dim) {
  auto getMagnitude = [&](int64_t number) {
    return getConstant(getF64FloatAttr(std::fabs(double(number))));
  };
  Value sum = getMagnitude(dim.getConstantTerm());
  for (const DimTerm &term : dim.getTerms()) {
    Value value = getMagnitude(term.coefficient);
    for (const DimAtom *factor : term.factors) {
      Value real = arith::SIToFPOp::create(*this, getF64Type(),
                                           getValue(evaluate(factor)));
      value = arith::MulFOp::create(*this, value,
                                    mlir::math::AbsFOp::create(*this, real));
    }
    sum = arith::AddFOp::create(*this, sum, value);
  }
  return sum;
}

/// Finds the offset of each buffer in the workspace, and returns its size.
Int HostEmitter::placeBuffers() {
  DenseMap<Value, Int> ends;
  Int total = 0;
  for (sched::PlaceOp place : source.getOps<sched::PlaceOp>()) {
    Int offset = place.getOffset();
    for (Value below : place.getAfter())
      offset = max(offset, ends.at(below));
    Int bytes = evaluate(place.getType().getByteSize());
    offsets[place] = offset;
    ends[place] =
        offset + ceilDiv(bytes, sched::kAlignment) * sched::kAlignment;
    total = max(total, ends[place]);
  }
  return total;
}

void HostEmitter::check(Value condition, Operation *op, StringRef message,
                        function_ref<Values()> getDetails) {
  mlir::Block *current = getInsertionBlock();
  mlir::Block *failed =
      createBlock(current->getParent(), current->getParent()->end());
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
  LLVM::ReturnOp::create(*this, status);

  mlir::Block *passed = createBlock(failed);
  setInsertionPointToEnd(current);
  LLVM::CondBrOp::create(*this, condition, passed, failed);
  setInsertionPointToEnd(passed);
}

void HostEmitter::emitPlan() {
  static constexpr CmpIPredicate predicates[] = {
      CmpIPredicate::eq,  CmpIPredicate::ne,  CmpIPredicate::slt,
      CmpIPredicate::sle, CmpIPredicate::sgt, CmpIPredicate::sge};
  for (RequireOp op : source.getOps<RequireOp>()) {
    // The details are evaluated here, where later code can reuse their parts.
    Values details;
    for (Dim detail : op.getDetails())
      details.push_back(getValue(evaluate(detail)));
    Int lhs = evaluate(op.getLhs()), rhs = evaluate(op.getRhs());
    check(compare(predicates[static_cast<size_t>(op.getPredicate())], lhs, rhs),
          op, op.getMessage(), [&] { return details; });
  }

  // Kernels trust every shape, so none may be negative or too large to address.
  Values buffers(source.getArguments());
  llvm::append_range(buffers, source.getOps<sched::PlaceOp>());
  Value bytes = getConstant(getF64FloatAttr(0));
  SmallVector<Dim> checked;
  for (Value buffer : buffers) {
    bytes = arith::AddFOp::create(
        *this, bytes,
        estimateMagnitude(sched::getBufferType(buffer).getByteSize()));
    for (Dim dim : getBufferShape(buffer)) {
      if (dim.isNonNegative() || llvm::is_contained(checked, dim))
        continue;
      checked.push_back(dim);
      Int size = evaluate(dim);
      check(compare(CmpIPredicate::sge, size, 0),
            buffer.getDefiningOp() ? buffer.getDefiningOp() : source,
            "the open dimensions are too small: a tensor would have size {0}",
            [&] { return Values{getValue(size)}; });
    }
  }
  Value fits = arith::CmpFOp::create(*this, arith::CmpFPredicate::OLT, bytes,
                                     getConstant(getF64FloatAttr(0x1p62)));

  Value sizes = getArgument(2);
  int64_t next = 0;
  storeField(getValue(select(fits, placeBuffers(), INT64_MAX)), sizes, next++);
  for (Value argument : source.getArguments())
    for (Dim dim : getBufferShape(argument))
      storeField(getValue(evaluate(dim)), sizes, next++);
  returnStatus();
}

void HostEmitter::emitLaunch(sched::LaunchOp op, LLVM::LLVMFuncOp function,
                             Value fields) {
  int64_t next = 0;
  for (Value buffer : op.getOperands())
    storeField(pointers.at(buffer), fields, next++);
  for (Dim size : op.getSizes())
    storeField(getValue(evaluate(size)), fields, next++);
  LLVM::CallOp::create(*this, function, ValueRange{getArgument(0), fields});
}

LogicalResult HostEmitter::emitRun(const LaunchFunctions &launches) {
  int64_t inputCount = 0, outputCount = 0, fieldCount = 0;
  for (mlir::BlockArgument argument : source.getArguments())
    pointers[argument] =
        isOutput(source, argument)
            ? loadField(getPointerType(), getArgument(3), outputCount++)
            : loadField(getPointerType(), getArgument(2), inputCount++);
  for (sched::LaunchOp op : source.getOps<sched::LaunchOp>())
    fieldCount = std::max<int64_t>(fieldCount,
                                   op.getNumOperands() + op.getSizes().size());
  Value fields = allocateFields(fieldCount);
  placeBuffers();

  for (Operation &op : source.front().without_terminator()) {
    if (auto constant = dyn_cast<sched::ConstantOp>(op)) {
      pointers[constant] =
          LLVM::AddressOfOp::create(*this, module.getWeight(constant.getKey()));
    } else if (auto place = dyn_cast<sched::PlaceOp>(op)) {
      pointers[place] = advance(getArgument(4), getI8Type(), offsets.at(place));
    } else if (auto launch = dyn_cast<sched::LaunchOp>(op)) {
      emitLaunch(launch, launches.at(launch.getKernel()), fields);
    } else if (auto test = dyn_cast<sched::CheckOp>(op)) {
      Value flag = load(getI8Type(), pointers.at(test.getCondition()));
      check(arith::TruncIOp::create(*this, getI1Type(), flag), test,
            test.getMessage(), [&] {
              return llvm::map_to_vector(test.getDetails(), [&](Value detail) {
                return load(getI64Type(), pointers.at(detail));
              });
            });
    } else if (!isa<RequireOp>(op)) {
      return op.emitOpError("cannot be generated: run sched-plan-memory first");
    }
  }
  returnStatus();
  return success();
}

LogicalResult generateHost(ModuleEmitter &module, FuncOp entry,
                           const LaunchFunctions &launches) {
  HostEmitter(module, entry, ".plan", 3).emitPlan();
  return HostEmitter(module, entry, ".run", 5).emitRun(launches);
}

} // namespace kiln::cpu
