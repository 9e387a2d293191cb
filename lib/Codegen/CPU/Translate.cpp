//===- Translate.cpp - From the LLVM dialect to LLVM IR -------------------===//

#include "kiln/Codegen/CPU/Translate.h"

#include "kiln/Codegen/Common/Emitter.h"

#include "Kiln/IR/Constants.h"

#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Constants.h"
#include "llvm/Target/TargetMachine.h"

using namespace kiln;

/// Gives a declared global its bytes. As an i8 array they pass through LLVM
/// several times faster than as floats.
static void define(llvm::GlobalVariable &global, const Tensor &value) {
  ArrayRef<char> bytes = value.getBytes();
  global.replaceInitializer(llvm::ConstantDataArray::getRaw(
      StringRef(bytes.data(), bytes.size()), bytes.size(),
      llvm::Type::getInt8Ty(global.getContext())));
  global.setLinkage(llvm::GlobalValue::PrivateLinkage);
  global.setAlignment(llvm::Align(bytes.size() >= 64 ? 64 : 8));
}

std::unique_ptr<llvm::Module>
kiln::translateToLLVM(mlir::ModuleOp module, const Target &target,
                      llvm::LLVMContext &context) {
  mlir::registerBuiltinDialectTranslation(*module.getContext());
  mlir::registerLLVMDialectTranslation(*module.getContext());
  std::unique_ptr<llvm::Module> result =
      mlir::translateModuleToLLVMIR(module, context, "kiln");
  if (!result)
    return nullptr;
  result->setTargetTriple(llvm::Triple(target.triple));
  result->setDataLayout(target.createMachine()->createDataLayout());

  WeightStore &weights = getWeights(module.getContext());
  for (auto global : module.getOps<mlir::LLVM::GlobalOp>()) {
    auto key = global->getAttrOfType<mlir::StringAttr>(codegen::kWeightAttr);
    if (!key)
      continue;
    const Tensor *value = weights.find(key);
    if (!value) {
      module.emitError("the weight '") << key.getValue() << "' has no value";
      return nullptr;
    }
    define(*result->getNamedGlobal(global.getName()), *value);
    weights.erase(key);
  }

  for (llvm::Function &function : *result) {
    if (function.isDeclaration())
      continue;
    function.addFnAttr("target-cpu", target.getBaselineCPU());
    function.addFnAttr("target-features", target.getFeatureString());
    function.addFnAttr("tune-cpu", target.tuneCPU);
    // Unwind tables let debuggers and profilers see who called a kernel.
    function.setUWTableKind(llvm::UWTableKind::Default);
  }
  return result;
}
