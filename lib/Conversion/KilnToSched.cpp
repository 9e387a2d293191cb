//===- KilnToSched.cpp - Entries as host programs -------------------------===//

#include "EntryConverter.h"

#include "Kiln/IR/Constants.h"
#include "Kiln/IR/Symbols.h"
#include "Sched/IR/Call.h"
#include "Sched/IR/Exchange.h"
#include "kiln/Conversion/Passes.h"
#include "kiln/Conversion/Work.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/TypeSwitch.h"

namespace kiln {
#define GEN_PASS_DEF_KILNTOSCHED
#include "kiln/Conversion/Passes.h.inc"
} // namespace kiln

using namespace kiln;
using mlir::func::FuncOp;

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

Value EntryConverter::allocate(mlir::Type type, Device device) {
  OpBuilder top(declarationsEnd);
  return sched::AllocOp::create(top, builder.getLoc(), getBufferType(type),
                                device);
}

void EntryConverter::allocate(ValueRange tensors, ValueRange sources) {
  for (auto [tensor, source] : llvm::zip(tensors, sources))
    buffers.map(tensor, allocate(tensor.getType(),
                                 getDevice(skipReshapes(source).getLoc())));
}

Value EntryConverter::getVariable(StringRef name, mlir::Type type) {
  OpBuilder top(declarationsEnd);
  Value &buffer = variables[name];
  auto [index, device] = variablePlaces.at(name);
  if (!buffer)
    buffer = sched::VariableOp::create(top, builder.getLoc(),
                                       getBufferType(type), index, device);
  return buffer;
}

void EntryConverter::makeRoom(Value buffer, ArrayRef<Dim> shape) {
  TensorType declared = sched::getBufferType(buffer).getContents();
  if (!sched::isKnownInAdvance(declared.getShape(), openDimensions))
    sched::ResizeOp::create(builder, buffer, shape);
}

void EntryConverter::copy(Value tensor, Value target) {
  sched::CopyOp::create(builder, getBuffer(tensor), target,
                        getBufferType(tensor.getType()).getByteSize());
}

//===----------------------------------------------------------------------===//
// Blocks
//===----------------------------------------------------------------------===//

LogicalResult EntryConverter::convert(FusionOp op) {
  if (!buffers.contains(op.getResult()))
    allocate(op->getResults(), op->getResults());
  Value output = getBuffer(op);
  makeRoom(output, sched::getBufferType(output).getContents().getShape());
  FailureOr<SmallVector<Operation *>> launches =
      kernels.emitLaunches(builder, op, getBuffers(op.getInputs()), output);
  if (succeeded(launches) && profile)
    describeWork(op, *launches);
  return launches;
}

LogicalResult EntryConverter::convert(ExternOp op) {
  for (Value result : op.getResults()) {
    buffers.map(result, allocate(result.getType(), kHost));
    makeRoom(getBuffer(result), getShape(result));
  }
  sched::CallOp::create(
      builder, op.getSymbol(), getBuffers(op.getInputs()),
      getBuffers(op.getResults()),
      builder.getFunctionType(op.getOperandTypes(), op.getResultTypes()));
  return success();
}

/// The exchange is in place, and sched-elide-copies removes the copy.
LogicalResult EntryConverter::convert(AllReduceOp op) {
  using Kind = sched::ExchangeKind;
  Kind kind = op.getLower()                       ? Kind::SumOfLower
              : op.getCombiner() == Combiner::Add ? Kind::Sum
              : op.getCombiner() == Combiner::Max ? Kind::Max
                                                  : Kind::Min;
  Value buffer = allocate(op.getType(), kHost);
  buffers.map(op.getResult(), buffer);
  makeRoom(buffer, getShape(op));
  copy(op.getInput(), buffer);
  sched::ExchangeStartOp::create(builder, exchangeCount, buffer,
                                 builder.getTypeArrayAttr(op->getResultTypes()),
                                 ArrayRef<int64_t>{int64_t(kind)});
  sched::ExchangeWaitOp::create(builder, exchangeCount++, buffer);
  return success();
}

LogicalResult EntryConverter::convert(Operation *op) {
  builder.setLoc(op->getLoc());
  if (isStoredConstant(op)) {
    Value value = op->getResult(0);
    auto weight = dyn_cast<WeightOp>(op);
    std::string key =
        weight ? weight.getKey().str()
               : getWeights(op->getContext())
                     .addDerived("constant", *getConstantValue(value));
    buffers.map(value, sched::ConstantOp::create(
                           builder, getBufferType(value.getType()), key));
    return success();
  }
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<FusionOp, ExternOp, AllReduceOp, IfOp, WhileOp, ScanOp>(
          [&](auto op) { return convert(op); })
      .Case([&](CheckOp check) {
        sched::CheckOp::create(builder, getBuffer(check.getCondition()),
                               check.getMessage(),
                               getBuffers(check.getDetails()));
        return success();
      })
      .Case([&](BindOp bind) {
        sched::BindOp::create(builder, bind.getSymbol(),
                              getBuffer(bind.getValue()));
        return success();
      })
      .Case([&](ReadOp read) {
        buffers.map(read.getResult(),
                    getVariable(read.getVariable(), read.getType()));
        return success();
      })
      .Case<ReshapeOp, RequireOp, WriteOp>([](auto) { return success(); })
      .Default([](Operation *op) {
        return op->emitOpError("must be in a fusion: run kiln-fuse first");
      });
}

LogicalResult EntryConverter::convertBlock(mlir::Block &block) {
  // Each require follows the last op that defines one of its symbols, if any.
  llvm::StringMap<Operation *> definitions;
  DenseMap<Operation *, SmallVector<Operation *>> requiresAfter;
  for (Operation &op : block) {
    for (StringRef symbol : getDefinedSymbols(&op))
      definitions[symbol] = &op;
    if (!isa<RequireOp>(op))
      continue;
    SmallVector<StringRef> symbols;
    collectSymbols(&op, symbols);
    Operation *last = nullptr;
    for (StringRef symbol : symbols)
      if (Operation *other = definitions.lookup(symbol))
        last = last && other->isBeforeInBlock(last) ? last : other;
    requiresAfter[last].push_back(&op);
  }

  auto emitRequires = [&](Operation *after) {
    for (Operation *require : requiresAfter.lookup(after))
      builder.clone(*require);
  };
  emitRequires(nullptr);
  for (Operation &op : block.without_terminator()) {
    if (failed(convert(&op)))
      return failure();
    emitRequires(&op);
  }
  return success();
}

/// Checks that all writes can wait until nothing else is left to do.
static LogicalResult verifyPromoted(FuncOp entry) {
  llvm::StringSet<> written;
  mlir::WalkResult result = entry.walk([&](Operation *op) -> mlir::WalkResult {
    auto read = dyn_cast<ReadOp>(op);
    auto write = dyn_cast<WriteOp>(op);
    if ((read && written.contains(read.getVariable())) ||
        (write && (op->getParentOp() != entry ||
                   !written.insert(write.getVariable()).second)))
      return op->emitOpError(
          "cannot be lowered: run kiln-promote-variables first");
    return mlir::WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

LogicalResult EntryConverter::run() {
  if (failed(verifyPromoted(entry)) || failed(verifySymbolScopes(entry)))
    return failure();
  mlir::Block &graph = entry.front();
  mlir::Block *program = builder.createBlock(&graph);
  SmallVector<mlir::DictionaryAttr> attributes, resultAttributes;
  entry.getAllArgAttrs(attributes);
  entry.getAllResultAttrs(resultAttributes);

  for (Value input : graph.getArguments()) {
    buffers.map(input, program->addArgument(getBufferType(input.getType()),
                                            input.getLoc()));
    for (Dim dim : getShape(input))
      dim.collectSymbols(openDimensions);
  }
  // A result of the host is computed in the caller's buffer.
  SmallVector<std::pair<Value, Value>> outputsOnGPUs;
  for (auto [output, names] :
       llvm::zip(graph.getTerminator()->getOperands(), resultAttributes)) {
    Value source = skipReshapes(output);
    if (!source.getDefiningOp<FusionOp>() || buffers.contains(source))
      return entry.emitOpError(
          "needs a fusion for each result: run kiln-fuse first");
    Value buffer =
        program->addArgument(getBufferType(output.getType()), output.getLoc());
    if (isOnGPU(source.getDefiningOp()))
      outputsOnGPUs.emplace_back(output, buffer);
    else
      buffers.map(source, buffer);
    mlir::NamedAttrList marked(names);
    marked.set(sched::kOutputAttr, builder.getUnitAttr());
    attributes.push_back(marked.getDictionary(builder.getContext()));
  }

  declarationsEnd = mlir::func::ReturnOp::create(builder);
  if (failed(convertBlock(graph)))
    return failure();
  for (auto [output, buffer] : outputsOnGPUs) {
    builder.setLoc(output.getLoc());
    makeRoom(buffer, getShape(output));
    copy(output, buffer);
  }
  for (WriteOp write : graph.getOps<WriteOp>())
    copy(write.getValue(),
         getVariable(write.getVariable(), write.getValue().getType()));
  declarationsEnd->moveBefore(program, program->end());

  kernels.forgetFusions();
  graph.dropAllDefinedValueUses();
  graph.erase();
  entry.removeResAttrsAttr();
  entry->removeAttr(kDevicesAttr);
  entry->removeAttr(kColocatedAttr);
  entry.setFunctionType(
      builder.getFunctionType(program->getArgumentTypes(), {}));
  entry.setAllArgAttrs(attributes);
  return success();
}

namespace {
struct KilnToSched : impl::KilnToSchedBase<KilnToSched> {
  using Base::Base;

  void runOnOperation() override {
    // Variables are known by number from here on, which frees their names.
    VariablePlaces variablePlaces;
    for (auto variable :
         llvm::make_early_inc_range(getOperation().getOps<VariableOp>())) {
      variablePlaces.insert(
          {variable.getName(),
           {std::ssize(variablePlaces), getDevice(variable.getLoc())}});
      variable.erase();
    }
    KernelTable kernels(getOperation(), maxVariants);
    for (FuncOp entry : llvm::to_vector(getOperation().getOps<FuncOp>()))
      if (failed(EntryConverter(entry, kernels, variablePlaces, profile).run()))
        return signalPassFailure();
  }
};
} // namespace
