//===- KernelEmitter.cpp - What one GPU thread does -----------------------===//

#include "KernelEmitter.h"

#include "kiln/Codegen/Common/Arithmetic.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace arith = mlir::arith;
namespace gpu = mlir::gpu;
namespace LLVM = mlir::LLVM;

namespace kiln::codegen::cuda {

static constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3;

KernelEmitter::KernelEmitter(Launcher &launcher, mlir::Block &entry,
                             const LaunchConfig &config)
    : KernelBody(launcher.device.device, entry, launcher,
                 launcher.getIntegerType(config.isWide ? 64 : 32)),
      l(launcher), config(config), entry(entry) {}

static void forbidUnrolling(Value index) {
  MLIRContext *context = index.getContext();
  auto never = LLVM::LoopUnrollAttr::get(
      context, /*disable=*/mlir::BoolAttr::get(context, true), {}, {}, {}, {},
      {}, {});
  mlir::scf::getForInductionVarOwner(index)->setAttr(
      "loop_annotation",
      LLVM::LoopAnnotationAttr::get(context, {}, {}, {}, never, {}, {}, {}, {},
                                    {}, {}, {}, {}, {}, {}, {}));
}

Values KernelEmitter::emit(Launcher &launcher, gpu::GPUFuncOp function,
                           const LaunchConfig &config,
                           function_ref<void(KernelEmitter &)> body) {
  KernelEmitter e(launcher, function.front(), config);
  auto toInt = [&](Value index) {
    return e.wrap(arith::IndexCastUIOp::create(e, e.getIntType(), index));
  };
  e.thread = toInt(gpu::ThreadIdOp::create(e, gpu::Dimension::x));
  e.block = toInt(gpu::BlockIdOp::create(e, gpu::Dimension::x));
  if (config.isWide) {
    Int grid = toInt(gpu::GridDimOp::create(e, gpu::Dimension::x));
    e.loop(e.block, config.blocks, grid, [&](Int block) {
      e.block = block;
      body(e);
      if (config.sharedBytes > 0)
        e.barrier();
    });
  } else {
    body(e);
  }
  gpu::ReturnOp::create(e);
  // A loop is not yet an op while its body is written.
  llvm::for_each(e.rolledIndices, forbidUnrolling);

  function.setType(e.getFunctionType(e.entry.getArgumentTypes(), {}));
  // These let loads move past stores, and go through the read-only cache.
  for (Value argument : launcher.kernel.getArguments()) {
    const Value *passed = llvm::find(e.parameters, launcher.lookUp(argument));
    if (passed == e.parameters.end() || argument.getType().isIndex() ||
        !launcher.isReadOnly(argument))
      continue;
    for (StringRef name : {LLVM::LLVMDialect::getNoAliasAttrName(),
                           LLVM::LLVMDialect::getReadonlyAttrName()})
      function.setArgAttr(passed - e.parameters.begin(), name, e.getUnitAttr());
  }
  return e.parameters;
}

/// Whether the launcher computes both in the same way.
static bool isSame(Value a, Value b) {
  if (a == b)
    return true;
  Operation *x = a.getDefiningOp(), *y = b.getDefiningOp();
  return x && y && x->getName() == y->getName() && x->getNumRegions() == 0 &&
         mlir::isMemoryEffectFree(x) && a.getType() == b.getType() &&
         x->getPropertiesAsAttribute() == y->getPropertiesAsAttribute() &&
         llvm::equal(x->getOperands(), y->getOperands(), isSame);
}

Value KernelEmitter::getParameter(Value passed) {
  for (auto [index, known] : llvm::enumerate(parameters))
    if (isSame(known, passed))
      return entry.getArgument(index);
  parameters.push_back(passed);
  Type type = passed.getType();
  if (isa<LLVM::LLVMPointerType>(type))
    type = getType<LLVM::LLVMPointerType>(kGlobalSpace);
  return entry.addArgument(type, getLoc());
}

Value KernelEmitter::capture(Int number) {
  return resize(getParameter(l.getValue(number)), getIntType());
}

Value KernelEmitter::lookUp(Value argument) {
  Value passed = l.lookUp(argument);
  return passed ? getParameter(passed) : nullptr;
}

/// Granlund and Montgomery's method. `a` is below 2^31, so the sum fits.
Int KernelEmitter::divide(Int a, Int b) {
  if (config.isWide || !isFromLauncher(b))
    return Emitter::divide(a, b);
  Int divisor = max(b, 1), shift = ceilLog2(divisor);
  Int magic = (exp2(shift) - divisor) * (int64_t(1) << 32) / divisor + 1;

  Value x = getValue(a);
  Int high =
      wrap(arith::MulUIExtendedOp::create(*this, x, getValue(magic)).getHigh());
  Value sum = getValue(high + a);
  return wrap(arith::ShRUIOp::create(*this, sum, getValue(shift)));
}

Value KernelEmitter::loadElement(Value buffer, Int position) {
  Type type =
      getMachineType(cast<mlir::MemRefType>(buffer.getType()).getElementType());
  return load(type, advance(lookUp(buffer), type, position));
}

void KernelEmitter::storeElement(Value value, Value buffer, Int position) {
  store(value, advance(lookUp(buffer), value.getType(), position));
}

Value KernelEmitter::evaluate(mlir::Region &region, ValueRange arguments) {
  return vectorizeBody(*this, region.front(), Point(), arguments)[0];
}

Value KernelEmitter::getSharedMemory(int64_t offset) {
  LLVM::GlobalOp &global = l.device.sharedMemory;
  if (!global) {
    // An array with no size and no definition is what a launch provides.
    OpBuilder builder(getContext());
    global = LLVM::GlobalOp::create(
        builder, getLoc(), LLVM::LLVMArrayType::get(getI8Type(), 0),
        /*isConstant=*/false, LLVM::Linkage::External, "shared_memory",
        mlir::Attribute(), /*alignment=*/128, kSharedSpace);
    module.add(global);
  }
  return advance(LLVM::AddressOfOp::create(*this, global), getI8Type(), offset);
}

void KernelEmitter::barrier() { gpu::BarrierOp::create(*this); }

void KernelEmitter::warpBarrier() {
  mlir::NVVM::SyncWarpOp::create(*this, getConstant(getI32IntegerAttr(-1)));
}

void KernelEmitter::keepRolled(Int index) {
  if (!index.asConstant())
    rolledIndices.push_back(getValue(index));
}

/// The instruction moves 32 bits.
Value KernelEmitter::shuffle(Value value, Int operand, gpu::ShuffleMode mode) {
  Type type = value.getType(), i32 = getI32Type();
  if (auto vector = dyn_cast<mlir::VectorType>(type)) {
    for (int64_t lane : llvm::seq(vector.getNumElements())) {
      Value moved = shuffle(mlir::vector::ExtractOp::create(*this, value, lane),
                            operand, mode);
      value = mlir::vector::InsertOp::create(*this, moved, value, lane);
    }
    return value;
  }
  if (type.getIntOrFloatBitWidth() == 64) {
    Value halves =
        LLVM::BitcastOp::create(*this, mlir::VectorType::get(2, i32), value);
    return LLVM::BitcastOp::create(*this, type, shuffle(halves, operand, mode));
  }
  if (type.getIntOrFloatBitWidth() < 32)
    return resize(shuffle(resize(value, i32), operand, mode), type);
  return gpu::ShuffleOp::create(*this, value, resize(getValue(operand), i32),
                                getConstant(getI32IntegerAttr(kWarpSize)), mode)
      .getShuffleResult();
}

Value KernelEmitter::shuffleXor(Value value, Int mask) {
  return shuffle(value, mask, gpu::ShuffleMode::XOR);
}

Value KernelEmitter::shuffleUp(Value value, Int distance) {
  return shuffle(value, distance, gpu::ShuffleMode::UP);
}

Value KernelEmitter::shuffleFrom(Value value, Int lane) {
  return shuffle(value, lane, gpu::ShuffleMode::IDX);
}

Value KernelEmitter::reduceInWarp(Value value, int64_t first, int64_t end,
                                  Combine combine) {
  for (int64_t mask = end / 2; mask >= first; mask /= 2)
    value = combine(value, shuffleXor(value, mask));
  return value;
}

} // namespace kiln::codegen::cuda
