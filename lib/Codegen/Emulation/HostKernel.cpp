//===- HostKernel.cpp - One kernel, rewritten to run on the host ----------===//

#include "HostKernel.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/Support/NVPTXAddrSpace.h"

using namespace kiln;
using namespace kiln::emulation;
using namespace llvm;
using emulator::Operation;
using emulator::Space;
using emulator::Thread;

Value *ThreadBuilder::getAddress(size_t offset) {
  return CreateConstGEP1_64(getInt8Ty(), getThread(), offset);
}

Value *ThreadBuilder::getField(size_t offset) {
  return CreateTrunc(CreateLoad(getInt64Ty(), getAddress(offset)),
                     getInt32Ty());
}

Value *ThreadBuilder::addSite(Operation operation, int64_t size,
                              int64_t alignment, Space space) {
  kernel.sites.push_back(
      {operation, size, alignment, space, place.loopDepth, place.isInMainLoop});
  return getInt64(kernel.sites.size() - 1);
}

/// A pointer that was cast to generic still points where it did.
static Space getSpace(const Value *pointer) {
  for (const Value *value : {pointer, getUnderlyingObject(pointer, 0)}) {
    unsigned space = value->getType()->getPointerAddressSpace();
    if (space == NVPTXAS::ADDRESS_SPACE_SHARED)
      return Space::Shared;
    if (space == NVPTXAS::ADDRESS_SPACE_GLOBAL)
      return Space::Global;
  }
  return Space::Generic;
}

Value *ThreadBuilder::access(Operation operation, Value *pointer, Type *type,
                             Align alignment) {
  // A thread's own variables and tables of constants are the host's already.
  if (isa<AllocaInst, GlobalVariable>(getUnderlyingObject(pointer, 0)))
    return pointer;
  Value *site = addSite(operation,
                        kernel.function->getDataLayout().getTypeStoreSize(type),
                        alignment.value(), getSpace(pointer));
  return CreateCall(
      FunctionType::get(getPtrTy(), {getPtrTy(), getInt64Ty(), getInt64Ty()},
                        /*isVarArg=*/false),
      CreateLoad(getPtrTy(), getAddress(offsetof(Thread, access))),
      {getThread(), site, CreatePtrToInt(pointer, getInt64Ty())});
}

Value *ThreadBuilder::execute(Operation operation, ArrayRef<Value *> operands,
                              Type *type, int64_t size, int64_t alignment) {
  auto getSlot = [&](size_t index) {
    return getAddress(offsetof(Thread, operands) + 8 * index);
  };
  auto getBitsType = [&](Type *of) {
    return getIntNTy(kernel.function->getDataLayout().getTypeSizeInBits(of));
  };
  assert(operands.size() <= std::extent_v<decltype(Thread::operands)>);
  for (auto [index, operand] : enumerate(operands)) {
    Value *bits =
        CreateBitOrPointerCast(operand, getBitsType(operand->getType()));
    CreateStore(CreateZExt(bits, getInt64Ty()), getSlot(index));
  }
  CreateCall(FunctionType::get(getVoidTy(), {getPtrTy(), getInt64Ty()},
                               /*isVarArg=*/false),
             CreateLoad(getPtrTy(), getAddress(offsetof(Thread, execute))),
             {getThread(), addSite(operation, size, alignment, Space::Shared)});

  auto loadResult = [&](size_t index, Type *as) {
    Value *bits = CreateLoad(getInt64Ty(), getSlot(index));
    return CreateBitCast(CreateTrunc(bits, getBitsType(as)), as);
  };
  if (type->isVoidTy())
    return nullptr;
  if (!type->isStructTy())
    return loadResult(0, type);
  Value *result = PoisonValue::get(type);
  for (auto [index, member] : enumerate(type->subtypes()))
    result = CreateInsertValue(result, loadResult(index, member), index);
  return result;
}

/// Makes a function that loads the arguments and then has the kernel's body.
static Expected<Function *> moveBody(Function &kernel) {
  IRBuilder<> builder(kernel.getContext());
  Function *function = Function::Create(
      FunctionType::get(builder.getVoidTy(),
                        {builder.getPtrTy(), builder.getPtrTy()},
                        /*isVarArg=*/false),
      GlobalValue::InternalLinkage, "emulated." + kernel.getName(),
      kernel.getParent());
  function->addFnAttr(Attribute::NoUnwind);
  function->splice(function->end(), &kernel);
  builder.SetInsertPointPastAllocas(function);
  for (Argument &argument : kernel.args()) {
    Type *type = argument.getType();
    if (!type->isPointerTy() && !type->isIntegerTy(64))
      return makeError("a parameter that is neither a pointer nor an i64");
    Value *address = builder.CreateConstGEP1_64(
        builder.getInt64Ty(), function->getArg(1), argument.getArgNo());
    argument.replaceAllUsesWith(builder.CreateLoad(type, address));
  }
  return function;
}

/// Replaces the shared variables that the kernel uses with their addresses.
static Error layOutSharedMemory(HostKernel &kernel) {
  Function &function = *kernel.function;
  auto isHere = [&](const User *user) {
    const auto *instruction = dyn_cast<Instruction>(user);
    return instruction && instruction->getFunction() == &function;
  };
  auto place = [&](GlobalVariable &global, int64_t offset) {
    Constant *address = ConstantExpr::getIntToPtr(
        ConstantInt::get(
            Type::getInt64Ty(global.getContext()),
            emulator::getSharedAddress(kernel.variables.size(), offset)),
        global.getType());
    global.replaceUsesWithIf(address,
                             [&](Use &use) { return isHere(use.getUser()); });
  };

  SmallVector<GlobalVariable *> dynamic;
  int64_t &end = kernel.staticSharedBytes;
  for (GlobalVariable &global : function.getParent()->globals()) {
    if (global.getAddressSpace() != NVPTXAS::ADDRESS_SPACE_SHARED)
      continue;
    convertUsersOfConstantsToInstructions({&global}, &function);
    if (none_of(global.users(), isHere))
      continue;
    const DataLayout &layout = function.getDataLayout();
    int64_t bytes = layout.getTypeAllocSize(global.getValueType());
    if (global.isDeclaration() || bytes == 0) {
      dynamic.push_back(&global);
      continue;
    }
    end = alignTo(end, layout.getValueOrABITypeAlignment(
                           global.getAlign(), global.getValueType()));
    place(global, end);
    kernel.variables.push_back({end, bytes});
    end += bytes;
  }
  for (GlobalVariable *global : dynamic)
    end = alignTo(end, global->getAlign().valueOrOne());
  for (GlobalVariable *global : dynamic)
    place(*global, end);
  if (kernel.variables.size() > emulator::kMaxSharedVariables)
    return makeError("too many shared variables");
  return Error::success();
}

/// Finds the loops that step through a contraction's tiles: the innermost that
/// have both a barrier and multiply-adds.
static SmallVector<const Loop *> findMainLoops(const LoopInfo &loops) {
  auto calls = [](const Loop *loop, ArrayRef<StringRef> prefixes) {
    for (const BasicBlock *block : loop->blocks())
      for (const Instruction &instruction : *block)
        if (const auto *call = dyn_cast<CallInst>(&instruction))
          for (StringRef prefix : prefixes)
            if (call->getCalledOperand()->getName().starts_with(prefix))
              return true;
    return false;
  };
  SmallVector<const Loop *> found;
  SmallVector<Loop *, 4> all = loops.getLoopsInPreorder();
  for (const Loop *loop : reverse(all))
    if (none_of(found, [&](const Loop *in) { return loop->contains(in); }) &&
        calls(loop, {"llvm.nvvm.barrier"}) &&
        calls(loop, {"llvm.nvvm.mma", "llvm.fma", "llvm.fmuladd", "__nv_fma"}))
      found.push_back(loop);
  return found;
}

static Error lowerInstruction(ThreadBuilder &builder,
                              Instruction &instruction) {
  auto check = [&](auto *op, Operation operation, Type *type) {
    op->setOperand(op->getPointerOperandIndex(),
                   builder.access(operation, op->getPointerOperand(), type,
                                  op->getAlign()));
    // Promises about aliasing were made of the device's addresses.
    op->dropUnknownNonDebugMetadata();
    // One thread runs at a time.
    op->setSyncScopeID(SyncScope::System);
    return Error::success();
  };
  if (auto *load = dyn_cast<LoadInst>(&instruction))
    return check(load, load->isAtomic() ? Operation::Atomic : Operation::Load,
                 load->getType());
  if (auto *store = dyn_cast<StoreInst>(&instruction))
    return check(store,
                 store->isAtomic() ? Operation::Atomic : Operation::Store,
                 store->getValueOperand()->getType());
  if (auto *update = dyn_cast<AtomicRMWInst>(&instruction))
    return check(update, Operation::Atomic, update->getType());
  if (auto *exchange = dyn_cast<AtomicCmpXchgInst>(&instruction))
    return check(exchange, Operation::Atomic,
                 exchange->getNewValOperand()->getType());
  if (auto *call = dyn_cast<CallInst>(&instruction))
    return lowerCall(builder, *call);
  if (isa<FenceInst>(instruction)) {
    builder.execute(Operation::Fence, {}, builder.getVoidTy());
    instruction.eraseFromParent();
  }
  return Error::success();
}

Expected<HostKernel> emulation::makeHostKernel(Function &source) {
  HostKernel kernel;
  if (Error error = moveBody(source).moveInto(kernel.function))
    return error;
  if (Error error = layOutSharedMemory(kernel))
    return error;

  LoopInfo loops{DominatorTree(*kernel.function)};
  SmallVector<const Loop *> mainLoops = findMainLoops(loops);
  Value *arguments = kernel.function->getArg(1);
  for (Instruction *instruction :
       to_vector(make_pointer_range(instructions(*kernel.function)))) {
    if (isa<LoadInst>(instruction) &&
        getUnderlyingObject(instruction->getOperand(0)) == arguments)
      continue;
    emulator::Site place{};
    place.loopDepth = loops.getLoopDepth(instruction->getParent());
    place.isInMainLoop = any_of(mainLoops, [&](const Loop *loop) {
      return loop->contains(instruction);
    });
    ThreadBuilder builder(*instruction, kernel, place);
    if (Error error = lowerInstruction(builder, *instruction))
      return error;
  }
  return kernel;
}
