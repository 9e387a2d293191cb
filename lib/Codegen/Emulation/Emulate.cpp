//===- Emulate.cpp - GPU kernels that run on the host ---------------------===//

#include "kiln/Codegen/Emulation/Emulate.h"

#include "HostKernel.h"

#include "kiln/Target/LLVMPasses.h"

#include "llvm/IR/DebugInfo.h"
#include "llvm/Linker/Linker.h"

using namespace kiln;
using namespace kiln::emulation;
using namespace llvm;

static constexpr StringLiteral kImageName = "kiln.emulator.image";

/// Leaves each kernel as one function with only plain accesses to memory.
static Error flatten(Module &module) {
  StripDebugInfo(module);
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.removeFnAttr(Attribute::NoInline);
    function.addFnAttr(Attribute::AlwaysInline);
  }
  return runLLVMPasses(module, /*machine=*/nullptr,
                       "always-inline,function(scalarize-masked-mem-intrin)");
}

/// The x of an attribute such as "nvvm.maxntid"="128,1,1", or 0.
static int64_t getThreadBound(const Function &kernel, StringRef attribute) {
  int64_t threads = 0;
  kernel.getFnAttribute(attribute).getValueAsString().consumeInteger(10,
                                                                     threads);
  return threads;
}

static Constant *defineConstant(Module &module, Constant *value) {
  auto *global = new GlobalVariable(module, value->getType(), true,
                                    GlobalValue::PrivateLinkage, value,
                                    "kiln.emulator.data");
  global->setAlignment(Align(8));
  return global;
}

/// Defines records whose fields are all 8-byte integers.
template <typename T>
static Constant *defineRecords(Module &module, ArrayRef<T> records) {
  SmallVector<uint64_t> words(records.size() * sizeof(T) / 8);
  llvm::copy(ArrayRef(reinterpret_cast<const char *>(records.data()),
                      records.size() * sizeof(T)),
             reinterpret_cast<char *>(words.data()));
  return defineConstant(module,
                        ConstantDataArray::get(module.getContext(), words));
}

/// Rewrites a kernel, and returns its `emulator::Kernel`.
static Expected<Constant *> describeKernel(Function &source) {
  Expected<HostKernel> kernel = makeHostKernel(source);
  if (!kernel)
    return makeError("kernel " + source.getName() +
                     " cannot be emulated, which is a bug in kiln: it has " +
                     toString(kernel.takeError()));
  Module &module = *source.getParent();
  IRBuilder<> builder(module.getContext());
  return ConstantStruct::getAnon(
      {defineConstant(module, ConstantDataArray::getString(module.getContext(),
                                                           source.getName())),
       kernel->function, builder.getInt64(source.arg_size()),
       builder.getInt64(getThreadBound(source, "nvvm.maxntid")),
       builder.getInt64(getThreadBound(source, "nvvm.reqntid")),
       builder.getInt64(kernel->staticSharedBytes),
       builder.getInt64(kernel->variables.size()),
       defineRecords(module, ArrayRef(kernel->variables)),
       builder.getInt64(kernel->sites.size()),
       defineRecords(module, ArrayRef(kernel->sites))});
}

static void defineImage(Module &module, const GPUTarget &target,
                        ArrayRef<Constant *> kernels) {
  LLVMContext &context = module.getContext();
  IRBuilder<> builder(context);
  StringRef magic(emulator::kImageMagic, sizeof(emulator::kImageMagic));
  Constant *image = ConstantStruct::getAnon(
      {ConstantDataArray::getString(context, magic, /*AddNull=*/false),
       builder.getInt64(emulator::kImageVersion),
       builder.getInt64(target.computeCapability),
       builder.getInt64(target.driverVersion), builder.getInt64(kernels.size()),
       defineConstant(module, ConstantStruct::getAnon(context, kernels))});
  auto *global = cast<GlobalVariable>(defineConstant(module, image));
  global->setName(kImageName);
  global->setLinkage(GlobalValue::ExternalLinkage);
}

Expected<Constant *> kiln::linkForEmulation(DeviceCode &code,
                                            const GPUTarget &target,
                                            Module &host) {
  std::unique_ptr<Module> module = std::move(code.module);
  if (!module)
    module = std::make_unique<Module>("kernels", host.getContext());
  module->setTargetTriple(host.getTargetTriple());
  module->setDataLayout(host.getDataLayout());
  if (Error error = flatten(*module))
    return error;

  SmallVector<Constant *> kernels;
  for (const DeviceKernel &kernel : code.kernels) {
    Function *source = module->getFunction(kernel.name);
    assert(source && !source->isDeclaration() && "each kernel is defined");
    if (Error error = describeKernel(*source).moveInto(kernels.emplace_back()))
      return error;
  }

  // The linker then takes only what the image leads to.
  for (GlobalValue &global : module->global_values())
    if (!global.isDeclaration())
      global.setLinkage(GlobalValue::InternalLinkage);
  for (NamedMDNode &node : make_early_inc_range(module->named_metadata()))
    node.eraseFromParent();
  defineImage(*module, target, kernels);
  if (Linker::linkModules(host, std::move(module)))
    return makeError("cannot link the kernels for the emulator");
  defineHalfConversions(host);

  GlobalVariable *image = host.getNamedGlobal(kImageName);
  image->setLinkage(GlobalValue::PrivateLinkage);
  return image;
}
