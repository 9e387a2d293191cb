//===- MachineCode.cpp - From LLVM IR to an object file -------------------===//

#include "kiln/Emit/MachineCode.h"

#include "kiln/Target/LLVMPasses.h"

#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Target/TargetMachine.h"

using namespace kiln;

/// The generators have vectorised and unrolled already, so this only cleans up
/// address arithmetic. LLVM's own vectorisers and unroller would cost time and
/// undo their choices.
static constexpr llvm::StringLiteral kPipeline =
    "always-inline,globaldce,function("
    "sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(loop-rotate,licm),gvn,instcombine<no-verify-fixpoint>,"
    "adce,simplifycfg)";

/// A program has 2 GiB for all the data that x86-64 code reaches by 32-bit
/// offsets. A model with more than this leaves that room to others.
static constexpr uint64_t kMaxNearBytes = 128 << 20;

/// The most bytes of one constant that the text formats spell out.
static constexpr uint64_t kMaxPrintedBytes = 1024;

static uint64_t getSize(const llvm::GlobalVariable &global) {
  return global.getDataLayout().getTypeAllocSize(global.getValueType());
}

static bool isWeight(const llvm::GlobalVariable &global) {
  return global.hasInitializer() && global.isConstant() &&
         getSize(global) > kMaxPrintedBytes &&
         isa<llvm::ConstantData>(global.getInitializer());
}

/// Puts large weights in the section that linkers place past all others.
static void moveWeightsAway(llvm::Module &module) {
  auto weights = llvm::make_filter_range(module.globals(), isWeight);
  uint64_t bytes = 0;
  for (const llvm::GlobalVariable &global : weights)
    bytes += getSize(global);
  if (bytes > kMaxNearBytes)
    for (llvm::GlobalVariable &global : weights)
      global.setCodeModel(llvm::CodeModel::Large);
}

Error kiln::optimize(llvm::Module &module, const Target &target) {
  std::unique_ptr<llvm::TargetMachine> machine = target.createMachine();
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  if (machine->getTargetTriple().isX86_64())
    moveWeightsAway(module);
  return runLLVMPasses(module, machine.get(), kPipeline);
}

/// Makes weights declarations, so that the text cannot link without them.
static void elideWeights(llvm::Module &module) {
  for (llvm::GlobalVariable &global : module.globals()) {
    if (!isWeight(global))
      continue;
    global.setInitializer(nullptr);
    global.setLinkage(llvm::GlobalValue::ExternalLinkage);
    global.setVisibility(llvm::GlobalValue::HiddenVisibility);
  }
}

void kiln::writeCode(llvm::Module &module, const Target &target,
                     CodeFormat format, llvm::raw_pwrite_stream &os) {
  if (format != CodeFormat::Object)
    elideWeights(module);
  if (format == CodeFormat::LLVM) {
    module.print(os, /*AAW=*/nullptr);
    return;
  }

  std::unique_ptr<llvm::TargetMachine> machine = target.createMachine();
  llvm::legacy::PassManager passes;
  passes.add(
      new llvm::TargetLibraryInfoWrapperPass(machine->getTargetTriple()));
  [[maybe_unused]] bool refused = machine->addPassesToEmitFile(
      passes, os, /*DwoOut=*/nullptr,
      format == CodeFormat::Object ? llvm::CodeGenFileType::ObjectFile
                                   : llvm::CodeGenFileType::AssemblyFile);
  assert(!refused && "every supported target has an assembler");
  passes.run(module);
}
