//===- DeviceCode.cpp - GPU kernels, as LLVM IR and PTX -------------------===//

#include "kiln/Codegen/GPU/DeviceCode.h"

#include "Launcher.h"
#include "Libdevice.h"

#include "kiln/Support/Text.h"
#include "kiln/Target/LLVMPasses.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/CrashRecoveryContext.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

using namespace kiln;
using namespace kiln::codegen::cuda;

/// As for the host, this only cleans up after the generators. Arithmetic on
/// vectors is split first, so that the lanes share what they have in common.
static constexpr llvm::StringLiteral kPipeline =
    "nvvm-reflect,always-inline,cgscc(inline),globaldce,function("
    "nvvm-intr-range,scalarizer,sroa,early-cse,instcombine<no-verify-fixpoint>,"
    "simplifycfg,loop-mssa(loop-rotate,licm),gvn,"
    "instcombine<no-verify-fixpoint>,adce,simplifycfg),globaldce";

static std::unique_ptr<llvm::TargetMachine>
createMachine(const GPUTarget &target) {
  static const llvm::Triple triple = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    return llvm::Triple("nvptx64-nvidia-cuda");
  }();
  std::string error;
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, target.chip,
                                "+ptx" + std::to_string(target.ptxVersion), {},
                                std::nullopt));
}

Expected<DeviceCode> kiln::takeDeviceCode(mlir::ModuleOp module,
                                          const GPUTarget &target,
                                          llvm::LLVMContext &context) {
  DeviceCode code;
  auto found = module.getOps<mlir::gpu::GPUModuleOp>();
  if (found.empty()) {
    code.module = std::make_unique<llvm::Module>("kiln.kernels", context);
  } else {
    mlir::OwningOpRef<mlir::gpu::GPUModuleOp> kernels = *found.begin();
    (*kernels)->remove();
    for (auto function : kernels->getOps<mlir::LLVM::LLVMFuncOp>()) {
      auto get = [&](StringRef name) {
        return function->getAttrOfType<mlir::IntegerAttr>(name).getInt();
      };
      if (function->hasAttr(kThreadsAttr))
        code.kernels.push_back({function.getName().str(), get(kThreadsAttr),
                                get(kSharedBytesAttr)});
    }
    mlir::registerGPUDialectTranslation(*module.getContext());
    mlir::registerLLVMDialectTranslation(*module.getContext());
    mlir::registerNVVMDialectTranslation(*module.getContext());
    code.module =
        mlir::translateModuleToLLVMIR(*kernels, context, "kiln.kernels");
    if (!code.module)
      return makeError(
          "cannot translate the GPU kernels, which is a bug in kiln");
  }
  std::unique_ptr<llvm::TargetMachine> machine = createMachine(target);
  code.module->setTargetTriple(machine->getTargetTriple());
  code.module->setDataLayout(machine->createDataLayout());
  return code;
}

namespace {
/// Keeps LLVM's first error, where its own handler would end the process.
struct ErrorCatcher : llvm::DiagnosticHandler {
  explicit ErrorCatcher(std::string &message) : message(message) {}

  bool handleDiagnostics(const llvm::DiagnosticInfo &info) override {
    if (info.getSeverity() == llvm::DS_Error && message.empty()) {
      llvm::raw_string_ostream os(message);
      llvm::DiagnosticPrinterRawOStream printer(os);
      info.print(printer);
    }
    return true;
  }

  std::string &message;
};
} // namespace

/// Runs `work`, and returns its error or LLVM's. The back end treats an
/// instruction that the chip lacks as fatal.
static Error runGuarded(llvm::LLVMContext &context, const GPUTarget &target,
                        function_ref<Error()> work) {
  // The handlers are the whole process's.
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  std::string complaint, failure;
  llvm::ScopedFatalErrorHandler onFatalError(
      [](void *message, const char *reason, bool) {
        *static_cast<std::string *>(message) = reason;
        if (auto *recovery = llvm::CrashRecoveryContext::GetCurrent())
          recovery->HandleExit(1);
      },
      &complaint);
  std::unique_ptr<llvm::DiagnosticHandler> previous =
      context.getDiagnosticHandler();
  context.setDiagnosticHandler(std::make_unique<ErrorCatcher>(complaint));
  llvm::CrashRecoveryContext::Enable();
  bool finished = llvm::CrashRecoveryContext().RunSafely(
      [&] { failure = llvm::toString(work()); });
  llvm::CrashRecoveryContext::Disable();
  context.setDiagnosticHandler(std::move(previous));

  if (!failure.empty())
    return makeError(failure);
  if (!finished || !complaint.empty())
    return makeError("LLVM cannot compile the kernels for " + target.chip +
                     ", which is a bug in kiln: " +
                     (complaint.empty() ? "it crashed" : complaint));
  return Error::success();
}

Expected<std::string> kiln::generatePTX(DeviceCode &code,
                                        const GPUTarget &target) {
  llvm::Module &module = *code.module;
  std::unique_ptr<llvm::TargetMachine> machine = createMachine(target);
  llvm::SmallString<0> text;
  auto compile = [&]() -> Error {
    if (Error error = linkLibdevice(module))
      return error;
    if (Error error = runLLVMPasses(module, machine.get(), kPipeline))
      return error;
    for (const llvm::Function &function : module)
      if (function.isDeclaration() && !function.isIntrinsic())
        return makeError("a GPU kernel calls " + quote(function.getName()) +
                         ", which is not defined; this is a bug in kiln");
    llvm::raw_svector_ostream os(text);
    llvm::legacy::PassManager passes;
    machine->addPassesToEmitFile(passes, os, /*DwoOut=*/nullptr,
                                 llvm::CodeGenFileType::AssemblyFile);
    passes.run(module);
    return Error::success();
  };
  if (Error error = runGuarded(module.getContext(), target, compile))
    return error;
  return std::string(text);
}
