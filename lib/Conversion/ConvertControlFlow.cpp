//===- ConvertControlFlow.cpp - Branches and loops on buffers -------------===//

#include "EntryConverter.h"

#include "Kiln/IR/Symbols.h"

using namespace kiln;

/// Sets the symbols that `op` defines in the types of `to`.
void EntryConverter::assignSizes(Operation *op, ValueRange from,
                                 ValueRange to) {
  SmallVector<StringRef> defined = getDefinedSymbols(op), symbols;
  Shape values;
  for (auto [source, target] : llvm::zip(from, to))
    for (auto [value, size] : llvm::zip(getShape(source), getShape(target)))
      if (size.asSymbol() && llvm::is_contained(defined, *size.asSymbol())) {
        symbols.push_back(*size.asSymbol());
        values.push_back(value);
      }
  if (!symbols.empty())
    sched::AssignOp::create(builder, builder.getStrArrayAttr(symbols), values);
}

/// Passes tensors into or out of a region of `op`. Fusion has seen to it that
/// no source is also a target.
void EntryConverter::transfer(Operation *op, ValueRange from, ValueRange to) {
  for (auto [source, target] : llvm::zip(from, to)) {
    makeRoom(getBuffer(target), getShape(source));
    copy(source, getBuffer(target));
  }
  assignSizes(op, from, to);
}

LogicalResult
EntryConverter::convertRegion(mlir::Region &from, mlir::Region &to,
                              function_ref<void()> begin,
                              function_ref<void(ValueRange)> finish) {
  OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(&to);
  if (begin)
    begin();
  if (failed(convertBlock(from.front())))
    return failure();
  finish(from.front().getTerminator()->getOperands());
  return success();
}

/// The first results of a loop are what its carried buffers hold at the end.
void EntryConverter::finishLoop(Operation *op, ValueRange carried) {
  assignSizes(op, carried, op->getResults());
  buffers.map(op->getResults(), getBuffers(carried));
}

LogicalResult EntryConverter::convert(IfOp op) {
  allocate(op.getResults(),
           op.getThenRegion().front().getTerminator()->getOperands());
  auto branch = sched::IfOp::create(builder, getBuffer(op.getCondition()));
  for (auto [from, to] : llvm::zip(op->getRegions(), branch->getRegions()))
    if (failed(convertRegion(from, to, nullptr, [&](ValueRange yielded) {
          transfer(op, yielded, op.getResults());
        })))
      return failure();
  return success();
}

LogicalResult EntryConverter::convert(WhileOp op) {
  ValueRange carried = op.getBody()->getArguments();
  allocate(carried, op.getBody()->getTerminator()->getOperands().drop_front());
  transfer(op, op.getInits(), carried);
  Value condition = allocate(op.getCondition().getType(), kHost);
  copy(op.getCondition(), condition);

  auto loop = sched::WhileOp::create(builder, condition);
  LogicalResult result = convertRegion(
      op.getRegion(), loop.getRegion(), nullptr, [&](ValueRange yielded) {
        copy(yielded.front(), condition);
        transfer(op, yielded.drop_front(), carried);
      });
  finishLoop(op, carried);
  return result;
}

LogicalResult EntryConverter::convert(ScanOp op) {
  size_t count = op.getInits().size();
  ValueRange arguments = op.getBody()->getArguments();
  ValueRange carried = arguments.take_front(count);
  ValueRange stacks = op.getResults().drop_front(count);
  ValueRange next = op.getBody()->getTerminator()->getOperands();
  allocate(carried, next);
  transfer(op, op.getInits(), carried);
  allocate(stacks, next.drop_front(count));
  for (Value stack : stacks)
    makeRoom(getBuffer(stack), getShape(stack));

  std::string trip = createSymbolName(op.getContext(), "trip");
  Dim index = op.getReverse() ? op.getLength() - 1 - Dim::symbol(trip)
                              : Dim::symbol(trip);
  auto getRow = [&](Value whole) -> Value {
    TensorType type = getTensorType(whole);
    return sched::RowOp::create(
        builder, getBufferType(type.withShape(type.getShape().drop_front())),
        getBuffer(whole), index);
  };
  SmallVector<Value> stackRows;
  auto loop = sched::ForOp::create(builder, trip, op.getLength());
  LogicalResult result = convertRegion(
      op.getRegion(), loop.getRegion(),
      [&] {
        buffers.map(arguments.drop_front(count),
                    llvm::map_to_vector(op.getInputs(), getRow));
        stackRows = llvm::map_to_vector(stacks, getRow);
      },
      [&](ValueRange yielded) {
        for (auto [row, target] :
             llvm::zip(yielded.drop_front(count), stackRows))
          copy(row, target);
        transfer(op, yielded, carried);
      });
  finishLoop(op, carried);
  return result;
}
