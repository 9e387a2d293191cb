//===- Host.cpp - The host program as machine code ------------------------===//

#include "Host.h"

#include "RunEmitter.h"

#include "Sched/IR/FileOffset.h"
#include "kiln/Codegen/CPU/MovableBuffers.h"
#include "kiln/abi.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cstddef>

using mlir::func::FuncOp;
namespace LLVM = mlir::LLVM;

namespace kiln::codegen::cpu {

/// A GPU's workspace takes the slot before those of its `sched.slot` ops.
static constexpr int64_t kGPUWorkspaceSlot = -1;

RunEmitter::RunEmitter(ModuleEmitter &module, HostFunction &shared)
    : HostEmitter(module, shared, ".run", 5) {
  for (unsigned index : llvm::seq(source.getNumArguments()))
    inputCount += !source.getArgAttr(index, sched::kOutputAttr);
  source.walk([&](sched::ExchangeStartOp op) {
    launchFieldCount = std::max<int64_t>(
        launchFieldCount, op.getNumOperands() * sizeof(kiln_abi_exchanged) / 8);
  });
  source.walk([&](sched::LaunchOp op) {
    launchFieldCount = std::max<int64_t>(
        launchFieldCount, op.getNumOperands() + std::ssize(op.getSizes()));
  });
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
  placeBuffers<RunEmitter>();
  for (auto [device, total] : shared.layout.totals)
    if (device != kHost)
      returnIfFailed(reserve(device, kGPUWorkspaceSlot, getOffset(total),
                             getField(shared.workspaceFields, device)));
}

Value RunEmitter::locate(mlir::BlockArgument argument) {
  int64_t index = argument.getArgNumber();
  if (index < inputCount)
    return loadField(getPointerType(), getArgument(2), index);
  if (sched::isKnownInAdvance(getBufferShape(argument), openDimensions))
    return loadField(getPointerType(), getArgument(3), index - inputCount);
  return load(getPointerType(), getKept(argument));
}

/// Gives `pointer`, unless a test puts the buffer elsewhere.
Value RunEmitter::offerToMove(Value buffer, Value pointer) {
  if (!source->getParentOp()->hasAttr(kMovableBuffersAttr))
    return pointer;
  Int bytes = max(evaluate(sched::getBufferType(buffer).getByteSize()), 0);
  int64_t isConstant = isa<sched::ConstantOp>(buffer.getDefiningOp());
  return callService(offsetof(MovingServices, move), getPointerType(),
                     {getArgument(0), getValue(sched::getDevice(buffer)),
                      pointer, getValue(bytes), getValue(isConstant)});
}

Value RunEmitter::locate(sched::ConstantOp op) {
  if (auto offset =
          op->getAttrOfType<mlir::IntegerAttr>(sched::kFileOffsetAttr)) {
    Value file = loadField(getPointerType(), getArgument(0),
                           offsetof(kiln_abi_context, weights) / 8);
    return advance(file, getI8Type(), offset.getInt());
  }
  if (op.getDevice() == kHost)
    return offerToMove(
        op, LLVM::AddressOfOp::create(*this, module.getWeight(op.getKey())));
  Value constants = loadField(getPointerType(), getArgument(0),
                              offsetof(kiln_abi_context, gpu_constants) / 8);
  return loadField(getPointerType(), constants,
                   shared.links.gpuConstants.at({op.getKey(), op.getDevice()}));
}

Value RunEmitter::locate(sched::PlaceOp op) {
  Value workspace =
      op.getDevice() == kHost
          ? getArgument(4)
          : load(getPointerType(),
                 getField(shared.workspaceFields, op.getDevice()));
  return offerToMove(op, advance(workspace, getI8Type(),
                                 getOffset(shared.layout.starts.at(op))));
}

Value RunEmitter::locate(sched::VariableOp op) {
  Value variables = loadField(getPointerType(), getArgument(0),
                              offsetof(kiln_abi_context, variables) / 8);
  return loadField(getPointerType(), variables, op.getIndex());
}

Value RunEmitter::locate(sched::RowOp op) {
  Value whole = getPointer(op.getSource());
  return advance(whole, getI8Type(),
                 evaluate(op.getIndex() * op.getType().getByteSize()));
}

Value RunEmitter::getPointer(Value buffer) {
  if (auto argument = dyn_cast<mlir::BlockArgument>(buffer))
    return locate(argument);
  return llvm::TypeSwitch<Operation *, Value>(buffer.getDefiningOp())
      .Case<sched::ConstantOp, sched::PlaceOp, sched::SlotOp, sched::VariableOp,
            sched::RowOp>([&](auto op) { return locate(op); })
      .DefaultUnreachable("not a buffer of a planned host program");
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
                     saturate(evaluate(bytes), magnitude), getKept(buffer));
  } else {
    Value shape = allocateFields(std::ssize(op.getShape()));
    for (auto [axis, size] : llvm::enumerate(op.getShape()))
      storeField(getValue(evaluate(size)), shape, int64_t(axis));
    int64_t output =
        cast<mlir::BlockArgument>(buffer).getArgNumber() - inputCount;
    status =
        callService(offsetof(kiln_abi_services, size_output), getI32Type(),
                    {getArgument(0), getValue(output), shape, getKept(buffer)});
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
  if (!fields)
    fields = allocateFields(launchFieldCount);
  int64_t next = 0;
  for (Value buffer : op.getOperands())
    storeField(getPointer(buffer), fields, next++);
  for (Dim size : op.getSizes())
    storeField(getValue(evaluate(size)), fields, next++);
  Values arguments = {getArgument(0), fields};
  if (Device device = sched::getDevice(op.getOutput()); device != kHost)
    arguments.push_back(getValue(device));
  LLVM::CallOp::create(*this, shared.links.launches.at(op.getKernel()),
                       arguments);
}

void RunEmitter::emit(sched::CheckOp op) {
  check(loadBool(op.getCondition()), op, op.getMessage(), [&] {
    return llvm::map_to_vector(op.getDetails(), [&](Value detail) {
      return load(getI64Type(), getPointer(detail));
    });
  });
}

//===----------------------------------------------------------------------===//
// Other ranks
//===----------------------------------------------------------------------===//

void RunEmitter::emit(sched::ExchangeStartOp op) {
  using Kind = sched::ExchangeKind;
  static_assert(int(Kind::Sum) == KILN_ABI_SUM &&
                int(Kind::Max) == KILN_ABI_MAX &&
                int(Kind::Min) == KILN_ABI_MIN &&
                int(Kind::SumOfLower) == KILN_ABI_SUM_OF_LOWER);
  if (!fields)
    fields = allocateFields(launchFieldCount);
  int64_t next = 0;
  for (auto [buffer, contents, kind] : llvm::zip(
           op.getBuffers(), op.getContents().getAsValueRange<mlir::TypeAttr>(),
           op.getKinds())) {
    auto type = cast<TensorType>(contents);
    for (Value field :
         {getPointer(buffer), getValue(evaluate(type.getNumElements())),
          getValue(int64_t(type.getDType())), getValue(kind)})
      storeField(field, fields, next++);
  }
  returnIfFailed(callService(offsetof(kiln_abi_services, start_exchange),
                             getI32Type(),
                             {getArgument(0), getValue(op.getChannel()), fields,
                              getValue(std::ssize(op.getKinds()))}));
}

void RunEmitter::emit(sched::ExchangeWaitOp op) {
  returnIfFailed(callService(offsetof(kiln_abi_services, wait_exchange),
                             getI32Type(),
                             {getArgument(0), getValue(op.getChannel())}));
}

/// The entry's descriptor takes the fingerprint from this global.
void RunEmitter::emit(sched::ExchangeAgreeOp op) {
  OpBuilder detached(getContext());
  module.add(LLVM::GlobalOp::create(
      detached, op.getLoc(), getI64Type(), /*isConstant=*/true,
      LLVM::Linkage::External, (source.getName() + ".fingerprint").str(),
      op.getFingerprintAttr()));
  returnIfFailed(callService(offsetof(kiln_abi_services, agree), getI32Type(),
                             getArgument(0)));
}

void RunEmitter::run() {
  emitFunction([&] {
    findWorkspaces();
    emitBlock(source.front());
  });
}

LogicalResult generateHost(ModuleEmitter &module, FuncOp entry,
                           const HostLinks &links) {
  if (!entry.getOps<sched::AllocOp>().empty())
    return entry.emitOpError(
        "cannot be generated: run sched-plan-memory first");
  HostLayout layout(entry);
  HostFunction shared(entry, layout, links);
  generatePlan(module, shared);
  RunEmitter(module, shared).run();
  return success();
}

} // namespace kiln::codegen::cpu
