//===- Host.cpp - The host program as machine code ------------------------===//

#include "Host.h"

#include "HostEmitter.h"

#include "Sched/IR/Profile.h"
#include "kiln/abi.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cstddef>

using mlir::func::FuncOp;
namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;

namespace kiln::codegen::cpu {
namespace {

class PlanEmitter : public HostEmitter {
public:
  PlanEmitter(ModuleEmitter &module, FuncOp entry)
      : HostEmitter(module, entry, ".plan", 3) {}
  void run();
};

class RunEmitter : public HostEmitter {
public:
  RunEmitter(ModuleEmitter &module, FuncOp entry, const HostLinks &links)
      : HostEmitter(module, entry, ".run", 5), links(links) {}
  void run();

private:
  void findWorkspaces();
  Value reserve(Device device, int64_t slot, Int bytes, Value address);
  void emitBlock(mlir::Block &block);
  void emitOp(Operation *op);
  void emitLoop(mlir::Block &body, function_ref<Value()> goesOn,
                function_ref<void()> step);

  void emit(sched::ConstantOp op);
  void emit(sched::PlaceOp op);
  void emit(sched::SlotOp op) { movable[op] = allocateFields(1); }
  void emit(sched::VariableOp op);
  void emit(sched::RowOp op);
  void emit(sched::ResizeOp op);
  void emit(sched::CopyOp op);
  void emit(sched::LaunchOp op);
  void emit(sched::CallOp op) {
    emitCall(op, llvm::map_to_vector(op.getOperands(), [&](Value buffer) {
               return getPointer(buffer);
             }));
  }
  void emit(sched::SendOp op);
  void emit(sched::RecvOp op);
  void emit(sched::CheckOp op);
  void emit(sched::AssignOp op);
  void emit(sched::BindOp op);
  void emit(sched::IfOp op);
  void emit(sched::WhileOp op);
  void emit(sched::ForOp op);
  void emit(RequireOp op) {
    if (!sched::isCheckedInAdvance(op, openDimensions))
      emitRequire(op);
  }

  Value getPointer(Value buffer) {
    return movable.contains(buffer) ? load(getPointerType(), movable[buffer])
                                    : pointers.at(buffer);
  }
  Value loadBool(Value buffer) {
    return arith::TruncIOp::create(*this, getI1Type(),
                                   load(getI8Type(), getPointer(buffer)));
  }

  const HostLinks &links;
  DenseMap<Device, Value> workspaces;
  DenseMap<Value, Int> offsets;
  /// Each buffer's address, or for one that is resized, where that is kept.
  DenseMap<Value, Value> pointers, movable;
  int64_t inputCount = 0;
  /// The arguments of the kernel that is being launched.
  Value fields;
};

} // namespace

/// A GPU's workspace takes the slot before those of its `sched.slot` ops.
static constexpr int64_t kGPUWorkspaceSlot = -1;

static ArrayRef<Dim> getBufferShape(Value buffer) {
  return sched::getBufferType(buffer).getContents().getShape();
}

void PlanEmitter::run() {
  for (RequireOp op : source.getOps<RequireOp>())
    if (sched::isCheckedInAdvance(op, openDimensions))
      emitRequire(op);

  Values buffers(source.getArguments());
  llvm::append_range(buffers, source.getOps<sched::PlaceOp>());
  Value magnitude = getConstant(getF64FloatAttr(0));
  SmallVector<Dim> checked;
  for (Value buffer : buffers) {
    if (!sched::isKnownInAdvance(getBufferShape(buffer), openDimensions))
      continue;
    magnitude = arith::AddFOp::create(
        *this, magnitude,
        estimateMagnitude(sched::getBufferType(buffer).getByteSize()));
    // A branch checks its own sizes, when it is taken.
    auto user = llvm::find_if(buffer.getUsers(), [&](Operation *op) {
      return op->getParentOp() == source && !isa<sched::PlaceOp>(op);
    });
    for (Dim size : getBufferShape(buffer))
      if (user != buffer.user_end() && !llvm::is_contained(checked, size))
        checkSize(checked.emplace_back(size), *user);
  }

  DenseMap<Value, Int> offsets;
  Value sizes = getArgument(2);
  int64_t next = 0;
  storeField(getValue(saturate(placeBuffers(offsets)[kHost], magnitude)), sizes,
             next++);
  for (Value argument : source.getArguments())
    for (Dim size : getBufferShape(argument))
      storeField(getValue(sched::isKnownInAdvance(size, openDimensions)
                              ? evaluate(size)
                              : -1),
                 sizes, next++);
  LLVM::ReturnOp::create(*this, getSuccess());
}

//===----------------------------------------------------------------------===//
// Buffers and kernels
//===----------------------------------------------------------------------===//

/// Stores the memory's address at `address`, and returns a status.
Value RunEmitter::reserve(Device device, int64_t slot, Int bytes,
                          Value address) {
  if (device == kHost)
    return callService(
        offsetof(kiln_abi_services, reserve), getI32Type(),
        {getArgument(0), getValue(slot), getValue(bytes), address});
  return callService(offsetof(kiln_abi_services, reserve_on_gpu), getI32Type(),
                     {getArgument(0), getValue(device),
                      getValue(slot - kGPUWorkspaceSlot), getValue(bytes),
                      address});
}

/// The plan has already refused sizes that overflow on any device.
void RunEmitter::findWorkspaces() {
  for (auto [device, bytes] : placeBuffers(offsets)) {
    if (device == kHost) {
      workspaces[device] = getArgument(4);
      continue;
    }
    Value address = allocateFields(1);
    returnIfFailed(reserve(device, kGPUWorkspaceSlot, bytes, address));
    workspaces[device] = load(getPointerType(), address);
  }
}

void RunEmitter::emit(sched::ConstantOp op) {
  if (op.getDevice() == kHost) {
    pointers[op] =
        LLVM::AddressOfOp::create(*this, module.getWeight(op.getKey()));
    return;
  }
  Value constants = loadField(getPointerType(), getArgument(0),
                              offsetof(kiln_abi_context, gpu_constants) / 8);
  pointers[op] =
      loadField(getPointerType(), constants,
                links.gpuConstants.at({op.getKey(), op.getDevice()}));
}

void RunEmitter::emit(sched::PlaceOp op) {
  pointers[op] =
      advance(workspaces.at(op.getDevice()), getI8Type(), offsets.at(op));
}

void RunEmitter::emit(sched::VariableOp op) {
  Value variables = loadField(getPointerType(), getArgument(0),
                              offsetof(kiln_abi_context, variables) / 8);
  pointers[op] = loadField(getPointerType(), variables, op.getIndex());
}

void RunEmitter::emit(sched::RowOp op) {
  Value whole = getPointer(op.getSource());
  pointers[op] = advance(whole, getI8Type(),
                         evaluate(op.getIndex() * op.getType().getByteSize()));
}

void RunEmitter::emit(sched::ResizeOp op) {
  for (Dim size : op.getShape())
    checkSize(size, op);
  Value buffer = op.getBuffer(), status;
  if (auto slot = buffer.getDefiningOp<sched::SlotOp>()) {
    Dim bytes = kiln::product(op.getShape()) *
                getByteSize(slot.getType().getContents().getDType());
    Value magnitude = estimateMagnitude(bytes);
    status = reserve(slot.getDevice(), slot.getIndex(),
                     saturate(evaluate(bytes), magnitude), movable.at(buffer));
  } else {
    Value shape = allocateFields(std::ssize(op.getShape()));
    for (auto [axis, size] : llvm::enumerate(op.getShape()))
      storeField(getValue(evaluate(size)), shape, int64_t(axis));
    int64_t output =
        cast<mlir::BlockArgument>(buffer).getArgNumber() - inputCount;
    status = callService(
        offsetof(kiln_abi_services, size_output), getI32Type(),
        {getArgument(0), getValue(output), shape, movable.at(buffer)});
  }
  returnIfFailed(status);
}

void RunEmitter::emit(sched::CopyOp op) {
  Value from = getPointer(op.getSource()), to = getPointer(op.getTarget());
  Value bytes = getValue(max(evaluate(op.getBytes()), 0));
  if (Device device = sched::getDevice(op.getTarget()); device != kHost)
    callService(offsetof(kiln_abi_services, copy_on_gpu), /*result=*/nullptr,
                {getArgument(0), getValue(device), to, from, bytes});
  else
    LLVM::MemcpyOp::create(*this, to, from, bytes, /*isVolatile=*/false);
}

void RunEmitter::emit(sched::SendOp op) {
  auto getDevice = [&](Value buffer) {
    auto argument = dyn_cast<mlir::BlockArgument>(buffer);
    return getValue(argument && sched::isOnlyTransferred(argument)
                        ? KILN_ABI_CALLER
                        : sched::getDevice(buffer));
  };
  Int bytes = max(evaluate(op.getSource().getType().getByteSize()), 0);
  callService(offsetof(kiln_abi_services, send), /*result=*/nullptr,
              {getArgument(0), getValue(op.getChannel()),
               getDevice(op.getTarget()), getPointer(op.getTarget()),
               getDevice(op.getSource()), getPointer(op.getSource()),
               getValue(bytes)});
}

void RunEmitter::emit(sched::RecvOp op) {
  returnIfFailed(callService(offsetof(kiln_abi_services, recv), getI32Type(),
                             {getArgument(0), getValue(op.getChannel())}));
}

void RunEmitter::emit(sched::LaunchOp op) {
  int64_t next = 0;
  for (Value buffer : op.getOperands())
    storeField(getPointer(buffer), fields, next++);
  for (Dim size : op.getSizes())
    storeField(getValue(evaluate(size)), fields, next++);
  Values arguments = {getArgument(0), fields};
  if (Device device = sched::getDevice(op.getOutput()); device != kHost)
    arguments.push_back(getValue(device));
  LLVM::CallOp::create(*this, links.launches.at(op.getKernel()), arguments);
}

void RunEmitter::emit(sched::CheckOp op) {
  check(loadBool(op.getCondition()), op, op.getMessage(), [&] {
    return llvm::map_to_vector(op.getDetails(), [&](Value detail) {
      return load(getI64Type(), getPointer(detail));
    });
  });
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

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
      .Case<sched::ConstantOp, sched::PlaceOp, sched::SlotOp, sched::VariableOp,
            sched::RowOp, sched::ResizeOp, sched::CopyOp, sched::LaunchOp,
            sched::CallOp, sched::SendOp, sched::RecvOp, sched::CheckOp,
            sched::AssignOp, sched::BindOp, sched::IfOp, sched::WhileOp,
            sched::ForOp, RequireOp>([&](auto op) { emit(op); })
      .Case([&](mlir::func::ReturnOp) {
        LLVM::ReturnOp::create(*this, getSuccess());
      })
      .DefaultUnreachable("not an op of a planned host program");
}

static mlir::IntegerAttr getProfileRow(Operation *op) {
  return op ? op->getAttrOfType<mlir::IntegerAttr>(sched::kRowAttr) : nullptr;
}

void RunEmitter::emitBlock(mlir::Block &block) {
  for (Operation &op : block) {
    auto getCount = [&](StringRef name) {
      return getValue(evaluate(op.getAttrOfType<DimAttr>(name).getValue()));
    };
    mlir::IntegerAttr row = getProfileRow(&op);
    if (row && row != getProfileRow(op.getPrevNode()))
      callService(offsetof(kiln_abi_services, begin_row), /*result=*/nullptr,
                  {getArgument(0)});
    emitOp(&op);
    if (row && row != getProfileRow(op.getNextNode()))
      callService(offsetof(kiln_abi_services, end_row), /*result=*/nullptr,
                  {getArgument(0), getValue(row.getInt()),
                   getCount(sched::kFlopsAttr), getCount(sched::kBytesAttr)});
  }
}

void RunEmitter::run() {
  for (mlir::BlockArgument argument : source.getArguments()) {
    if (!isOutput(argument))
      pointers[argument] =
          loadField(getPointerType(), getArgument(2), inputCount++);
    else if (sched::isKnownInAdvance(getBufferShape(argument), openDimensions))
      pointers[argument] = loadField(getPointerType(), getArgument(3),
                                     argument.getArgNumber() - inputCount);
    else
      movable[argument] = allocateFields(1);
  }
  size_t fieldCount = 0;
  source.walk([&](sched::LaunchOp op) {
    fieldCount =
        std::max(fieldCount, op.getNumOperands() + op.getSizes().size());
  });
  fields = allocateFields(int64_t(fieldCount));
  findWorkspaces();
  emitBlock(source.front());
}

LogicalResult generateHost(ModuleEmitter &module, FuncOp entry,
                           const HostLinks &links) {
  if (!entry.getOps<sched::AllocOp>().empty())
    return entry.emitOpError(
        "cannot be generated: run sched-plan-memory first");
  PlanEmitter(module, entry).run();
  RunEmitter(module, entry, links).run();
  return success();
}

} // namespace kiln::codegen::cpu
