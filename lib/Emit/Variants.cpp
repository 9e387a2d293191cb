//===- Variants.cpp - One object from the code for several CPUs -----------===//

#include "kiln/Emit/Variants.h"

#include "kiln/Emit/Interface.h"
#include "kiln/abi.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/Linker/Linker.h"

#include <cstddef>

using namespace kiln;
using llvm::Constant;
using llvm::GlobalValue;
using llvm::GlobalVariable;

/// Leaves a variant no public symbol but `descriptor`, which is for the linker.
static void hideInterface(llvm::Module &module, StringRef publicName,
                          StringRef descriptor) {
  module.getNamedGlobal(publicName)->setName(descriptor);
  for (llvm::Function &function : llvm::make_early_inc_range(module))
    if (!function.isDeclaration() && !function.hasLocalLinkage())
      function.eraseFromParent();
}

/// Lets profilers and debuggers tell the variants of a kernel apart.
static void nameFunctions(const VariantCode &variant) {
  for (llvm::Function &function : *variant.module)
    if (function.hasLocalLinkage())
      function.setName((function.getName() + "." + variant.cpu).str());
}

static void describeVariant(GlobalVariable &descriptor, StringRef cpu,
                            Constant *next) {
  llvm::IRBuilder<> builder(descriptor.getContext());
  SmallVector<Constant *> fields;
  for (llvm::Value *operand : descriptor.getInitializer()->operand_values())
    fields.push_back(cast<Constant>(operand));
  auto field = [&](size_t offset) -> Constant *& {
    return fields[offset / sizeof(int64_t)];
  };
  constexpr int64_t kFirstWithVariants = 3;
  Constant *&version = field(offsetof(kiln_model, abi_version));
  if (cast<llvm::ConstantInt>(version)->getSExtValue() < kFirstWithVariants)
    version = builder.getInt64(kFirstWithVariants);
  field(offsetof(kiln_model, cpu_variant)) =
      builder.CreateGlobalString(cpu, "text", 0, descriptor.getParent());
  if (next)
    field(offsetof(kiln_model, next_variant)) = next;
  descriptor.replaceInitializer(llvm::ConstantStruct::getAnon(fields));
}

static bool isShareable(const GlobalVariable &global) {
  return global.isConstant() && global.hasLocalLinkage() &&
         isa<llvm::ConstantData>(global.getInitializer());
}

int64_t kiln::countSharedBytes(ArrayRef<VariantCode> variants) {
  llvm::DenseSet<const Constant *> counted;
  uint64_t bytes = 0;
  for (const VariantCode &variant : variants)
    for (const GlobalVariable &global : variant.module->globals())
      if (isShareable(global) && counted.insert(global.getInitializer()).second)
        bytes += global.getDataLayout().getTypeAllocSize(global.getValueType());
  return int64_t(bytes);
}

/// A context has one copy of each array of bytes, so equal means identical.
static void shareConstants(llvm::Module &module) {
  DenseMap<Constant *, GlobalVariable *> firsts;
  for (GlobalVariable &global : llvm::make_early_inc_range(module.globals())) {
    if (!isShareable(global))
      continue;
    auto [entry, isFirst] =
        firsts.try_emplace(global.getInitializer(), &global);
    if (isFirst)
      continue;
    GlobalVariable &first = *entry->second;
    first.setAlignment(std::max(first.getAlign().valueOrOne(),
                                global.getAlign().valueOrOne()));
    global.replaceAllUsesWith(&first);
    global.eraseFromParent();
  }
}

Expected<std::unique_ptr<llvm::Module>>
kiln::joinVariants(StringRef name, MutableArrayRef<VariantCode> variants) {
  llvm::for_each(variants, nameFunctions);
  std::unique_ptr<llvm::Module> joined = std::move(variants.front().module);
  SmallVector<std::string> descriptors = {(name + kDescriptorSuffix).str()};
  for (VariantCode &variant : variants.drop_front()) {
    descriptors.push_back(descriptors.front() + "." + variant.cpu);
    hideInterface(*variant.module, descriptors.front(), descriptors.back());
    if (llvm::Linker::linkModules(*joined, std::move(variant.module)))
      return makeError("cannot add the code for --cpu " + variant.cpu);
    joined->getNamedGlobal(descriptors.back())
        ->setLinkage(GlobalValue::PrivateLinkage);
  }
  GlobalVariable *next = nullptr;
  for (size_t i = variants.size(); i-- > 0;) {
    GlobalVariable *descriptor = joined->getNamedGlobal(descriptors[i]);
    describeVariant(*descriptor, variants[i].cpu, next);
    next = descriptor;
  }
  shareConstants(*joined);
  return joined;
}
