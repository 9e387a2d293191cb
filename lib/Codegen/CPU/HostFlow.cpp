//===- HostFlow.cpp - The host program's blocks, branches and loops -------===//

#include "LaunchTable.h"
#include "RunEmitter.h"

#include "Sched/IR/Profile.h"
#include "kiln/abi.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cstddef>

namespace LLVM = mlir::LLVM;

namespace kiln::codegen::cpu {

void RunEmitter::emit(sched::AssignOp op) {
  auto values = llvm::map_to_vector(op.getValues(),
                                    [&](Dim value) { return evaluate(value); });
  for (auto [symbol, value] :
       llvm::zip(op.getSymbols().getAsValueRange<mlir::StringAttr>(), values))
    assign(symbol, value);
}

void RunEmitter::emit(sched::BindOp op) {
  Int value = wrap(load(getI64Type(), getPointer(op.getValue())));
  assign(op.getSymbol(), min(max(value, 0), kMaxSymbolValue));
}

void RunEmitter::emit(sched::IfOp op) {
  mlir::Block *starts[] = {addBlock(), addBlock()}, *end = addBlock();
  branch(loadBool(op.getCondition()), starts[0], starts[1]);
  for (auto [region, start] : llvm::zip(op->getRegions(), starts)) {
    setInsertionPointToEnd(start);
    emitBlock(region.front());
    LLVM::BrOp::create(*this, end);
  }
  setInsertionPointToEnd(end);
}

void RunEmitter::emitLoop(mlir::Block &body, function_ref<Value()> goesOn,
                          function_ref<void()> step) {
  mlir::Block *test = addBlock(), *start = addBlock(), *end = addBlock();
  LLVM::BrOp::create(*this, test);
  setInsertionPointToEnd(test);
  branch(goesOn(), start, end);
  setInsertionPointToEnd(start);
  emitBlock(body);
  step();
  LLVM::BrOp::create(*this, test);
  setInsertionPointToEnd(end);
}

void RunEmitter::emit(sched::WhileOp op) {
  emitLoop(*op.getBody(), [&] { return loadBool(op.getCondition()); }, [] {});
}

void RunEmitter::emit(sched::ForOp op) {
  Dim trip = Dim::symbol(op.getSymbol());
  Int count = evaluate(op.getCount());
  assign(op.getSymbol(), 0);
  emitLoop(
      *op.getBody(), [&] { return isLess(evaluate(trip), count); },
      [&] { assign(op.getSymbol(), evaluate(trip + 1)); });
}

void RunEmitter::emitOp(Operation *op) {
  llvm::TypeSwitch<Operation *>(op)
      .Case<sched::ResizeOp, sched::CopyOp, sched::LaunchOp, sched::CallOp,
            sched::SendOp, sched::RecvOp, sched::ExchangeStartOp,
            sched::ExchangeWaitOp, sched::ExchangeAgreeOp, sched::CheckOp,
            sched::AssignOp, sched::BindOp, sched::IfOp, sched::WhileOp,
            sched::ForOp, RequireOp>([&](auto op) { emit(op); })
      .DefaultUnreachable("not an op of a planned host program");
}

static mlir::IntegerAttr getProfileRow(Operation *op) {
  return op ? op->getAttrOfType<mlir::IntegerAttr>(sched::kRowAttr) : nullptr;
}

void RunEmitter::emitTimed(Operation *op) {
  auto getCount = [&](StringRef name) {
    return getValue(evaluate(op->getAttrOfType<DimAttr>(name).getValue()));
  };
  mlir::IntegerAttr row = getProfileRow(op);
  if (row && row != getProfileRow(op->getPrevNode()))
    callService(offsetof(kiln_abi_services, begin_row), /*result=*/nullptr,
                {getArgument(0)});
  emitOp(op);
  if (row && row != getProfileRow(op->getNextNode()))
    callService(offsetof(kiln_abi_services, end_row), /*result=*/nullptr,
                {getArgument(0), getValue(row.getInt()),
                 getCount(sched::kFlopsAttr), getCount(sched::kBytesAttr)});
}

/// How many of the first of `ops` can share a table. No size or address changes
/// from one launch to the next.
size_t RunEmitter::countRun(ArrayRef<Operation *> ops) {
  auto getDevice = [](Operation *op) {
    return sched::getDevice(cast<sched::LaunchOp>(op).getOutput());
  };
  if (!shared.isVeryLong)
    return 0;
  int64_t weight = 0;
  return ops
      .take_while([&](Operation *op) {
        auto launch = dyn_cast<sched::LaunchOp>(op);
        return launch && !getProfileRow(op) &&
               (weight += countOps(op)) <= kOpsPerPiece &&
               op->getNumOperands() + launch.getSizes().size() <
                   LaunchTable::kMaxValues &&
               getDevice(op) == getDevice(ops.front());
      })
      .size();
}

void RunEmitter::emitRun(ArrayRef<Operation *> ops) {
  constexpr size_t kMinLaunchesInTable = 4;
  if (ops.size() < kMinLaunchesInTable) {
    for (Operation *op : ops)
      emitTimed(op);
    return;
  }
  Device device = sched::getDevice(cast<sched::LaunchOp>(ops[0]).getOutput());
  LLVM::LLVMFuncOp &player = shared.players[device != kHost];
  if (!player)
    player = LaunchTable::emitPlayer(module, getContext(), device != kHost);
  if (!fields)
    fields = allocateFields(launchFieldCount);
  if (!tableValues)
    tableValues = allocateFields(LaunchTable::kMaxValues);

  LaunchTable table(*this, tableValues);
  for (; !ops.empty(); ops.consume_front()) {
    auto op = cast<sched::LaunchOp>(ops.front());
    if (!table.tryBeginLaunch(op.getNumOperands() + op.getSizes().size()))
      break;
    table.add(op.getKernelAttr().getAsOpaquePointer(), [&] {
      return LLVM::AddressOfOp::create(
          *this, shared.links.launches.at(op.getKernel()));
    });
    for (Value buffer : op.getOperands())
      table.add(
          shared.layout.twins.lookup_or(buffer, buffer).getAsOpaquePointer(),
          [&] { return getPointer(buffer); });
    for (Dim size : op.getSizes())
      table.add(getAttr<DimAttr>(size).getAsOpaquePointer(),
                [&] { return getValue(evaluate(size)); });
  }
  table.play(player, getArgument(0), fields, device);
  emitRun(ops);
}

void RunEmitter::emitBlock(mlir::Block &block) {
  auto ops = llvm::filter_to_vector(
      llvm::make_pointer_range(block), [](Operation *op) {
        return !isDeclaration(op) && !isa<mlir::func::ReturnOp>(op);
      });
  SmallVector<ArrayRef<Operation *>> runs;
  SmallVector<int64_t> weights;
  for (ArrayRef<Operation *> rest = ops; !rest.empty();
       rest = rest.drop_front(runs.back().size())) {
    runs.push_back(rest.take_front(std::max<size_t>(countRun(rest), 1)));
    int64_t &weight = weights.emplace_back();
    for (Operation *op : runs.back())
      weight += countOps(op);
  }
  emitInPieces<RunEmitter>(
      weights, [&](RunEmitter &e, size_t index) { e.emitRun(runs[index]); });
}

} // namespace kiln::codegen::cpu
