//===- Launcher.cpp - The host function that starts a kernel --------------===//

#include "Launcher.h"

#include "KernelEmitter.h"

#include "Sched/IR/Profile.h"
#include "kiln/abi.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"

#include <cstddef>
#include <cstdlib>

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;

namespace kiln::codegen::cuda {

static constexpr int64_t kMaxBlocks = INT32_MAX;
static constexpr int64_t kMaxNarrowIndex = INT32_MAX - (1 << 24);
/// No variant asks for more.
static constexpr int64_t kMaxFactor = 256;

static Operation *addGPUModule(mlir::ModuleOp module) {
  OpBuilder builder(module.getContext());
  auto result =
      mlir::gpu::GPUModuleOp::create(builder, module.getLoc(), "kiln.kernels");
  mlir::SymbolTable(module).insert(result);
  return result;
}

DeviceModule::DeviceModule(mlir::ModuleOp module, const Target &target)
    : host(module, target), device(addGPUModule(module), target) {}

std::optional<bool> getKnown(Value condition) {
  if (!mlir::matchPattern(condition, mlir::m_Constant()))
    return std::nullopt;
  return !mlir::matchPattern(condition, mlir::m_Zero());
}

static int64_t getFactor(Dim size) {
  int64_t factor = kMaxFactor;
  while (factor > 1 && !exactDiv(size, factor))
    factor /= 2;
  return factor;
}

static int64_t getAddressFactor(Value buffer) {
  if (auto row = buffer.getDefiningOp<sched::RowOp>())
    return std::min(getAddressFactor(row.getSource()),
                    getFactor(row.getIndex() * row.getType().getByteSize()));
  bool isOwn =
      llvm::isa_and_nonnull<sched::AllocOp, sched::PlaceOp, sched::SlotOp,
                            sched::ConstantOp, sched::VariableOp>(
          buffer.getDefiningOp());
  return isOwn ? sched::kAlignment : 1;
}

Launcher::Launcher(DeviceModule &device, mlir::func::FuncOp kernel,
                   ArrayRef<sched::LaunchOp> launches,
                   LLVM::LLVMFuncOp function)
    : Emitter(device.host, function), device(device), gpu(*target.gpu),
      kernel(kernel) {
  Value output;
  for (mlir::BlockArgument argument : kernel.getArguments()) {
    bool isSize = argument.getType().isIndex();
    unsigned number = argument.getArgNumber();
    Value value = loadField(isSize ? getI64Type() : getPointerType(),
                            getArgument(1), number);
    arguments[argument] = value;
    if (!isSize)
      output = argument;

    int64_t factor = launches.empty() ? 1 : kMaxFactor;
    for (sched::LaunchOp op : launches)
      factor = std::min(
          factor, isSize
                      ? getFactor(op.getSizes()[number - op.getNumOperands()])
                      : getAddressFactor(op.getOperand(number)));
    knownFactors[value] = factor;
  }
  written.insert(output);
  for (sched::LaunchOp op : launches)
    for (int64_t input : op.getReusable())
      written.insert(kernel.getArgument(input));
}

Int Launcher::getSize(mlir::OpFoldResult size) {
  if (std::optional<int64_t> constant = mlir::getConstantIntValue(size))
    return *constant;
  return wrap(lookUp(cast<Value>(size)));
}

SmallVector<Int> Launcher::getSizes(ArrayRef<mlir::OpFoldResult> sizes) {
  return llvm::map_to_vector(
      sizes, [&](mlir::OpFoldResult size) { return getSize(size); });
}

int64_t Launcher::getKnownFactor(Value number) const {
  if (std::optional<int64_t> constant = mlir::getConstantIntValue(number))
    return int64_t(llvm::MinAlign(*constant, kMaxFactor));
  if (auto op = number.getDefiningOp<arith::MulIOp>())
    return std::min(getKnownFactor(op.getLhs()) * getKnownFactor(op.getRhs()),
                    kMaxFactor);
  if (auto op = number.getDefiningOp<arith::AddIOp>())
    return std::min(getKnownFactor(op.getLhs()), getKnownFactor(op.getRhs()));
  return knownFactors.lookup_or(number, 1);
}

Value Launcher::isMultiple(Int number, int64_t factor) {
  if (getKnownFactor(getValue(number)) >= factor)
    return getConstant(getBoolAttr(true));
  return isEqual(number % factor, 0);
}

Value Launcher::isAligned(Value buffer, int64_t bytes) {
  Value pointer = lookUp(buffer);
  int64_t elementBytes =
      cast<mlir::MemRefType>(buffer.getType()).getElementTypeBitWidth() / 8;
  if (std::max(getKnownFactor(pointer), elementBytes) >= bytes)
    return getConstant(getBoolAttr(true));
  return isMultiple(
      wrap(LLVM::PtrToIntOp::create(*this, getI64Type(), pointer)), bytes);
}

Value Launcher::isNarrow(Int bound) {
  // No test can afford tensors that need 64 bits.
  if (std::getenv("KILN_TEST_WIDE_INDICES"))
    return getConstant(getBoolAttr(false));
  return isLess(bound, kMaxNarrowIndex);
}

static mlir::gpu::GPUFuncOp createFunction(Launcher &l,
                                           const LaunchConfig &config) {
  StringRef whole = l.kernel.getName();
  StringRef stem = sched::dropNode(whole);
  std::string name =
      (stem + "_" + config.name + (config.isWide ? "_wide" : "") +
       whole.substr(stem.size()))
          .str();
  std::ranges::replace_if(name, [](char c) { return !llvm::isAlnum(c); }, '_');
  mlir::ImplicitLocOpBuilder b(l.getLoc(), l.getContext());
  auto function =
      mlir::gpu::GPUFuncOp::create(b, name, b.getFunctionType({}, {}));
  function->setAttr(mlir::gpu::GPUDialect::getKernelFuncAttrName(),
                    b.getUnitAttr());
  function.setKnownBlockSize(ArrayRef<int32_t>{int32_t(config.threads), 1, 1});
  function->setAttr(kThreadsAttr, b.getI64IntegerAttr(config.threads));
  function->setAttr(kSharedBytesAttr, b.getI64IntegerAttr(config.sharedBytes));
  // Left to itself, ptxas spills 64-bit indices to make room for more blocks.
  int64_t resident = std::max<int64_t>(config.minResidentBlocks, config.isWide);
  if (resident > 0)
    function->setAttr(mlir::NVVM::NVVMDialect::getMinctasmAttrName(),
                      b.getI32IntegerAttr(int32_t(resident)));
  l.device.device.add(function);
  return function;
}

void Launcher::launch(const LaunchConfig &config,
                      function_ref<void(KernelEmitter &)> body) {
  when(isLess(0, config.blocks), [&] {
    int64_t number = device.kernelCount++;
    Values parameters =
        KernelEmitter::emit(*this, createFunction(*this, config), config, body);
    Value fields = allocateFields(std::ssize(parameters));
    for (auto [index, parameter] : llvm::enumerate(parameters))
      storeField(parameter, fields, int64_t(index));
    Int blocks = config.isWide ? min(config.blocks, kMaxBlocks) : config.blocks;
    callService(offsetof(kiln_abi_services, launch), {},
                {getArgument(0), getArgument(2), getValue(number),
                 getValue(blocks), fields, getValue(std::ssize(parameters))});
  });
}

} // namespace kiln::codegen::cuda
