//===- ModelCode.cpp - A model's header, object and library ---------------===//

#include "kiln/Driver/Model.h"

#include "Entries.h"
#include "GPUProgram.h"
#include "Kiln/IR/Constants.h"
#include "kiln/Codegen/CPU/Translate.h"
#include "kiln/Driver/Reproducer.h"
#include "kiln/Emit/Interface.h"
#include "kiln/Emit/Link.h"
#include "kiln/Emit/Variants.h"
#include "kiln/Emit/WeightsFile.h"
#include "kiln/Inspect/Figures.h"
#include "kiln/Target/Variants.h"

#include "llvm/IR/LLVMContext.h"

#include <dlfcn.h>
#include <malloc.h>

using namespace kiln;

Error Model::writeHeader(const Target &target, StringRef name,
                         OutputFile &file) {
  return file.write([&](raw_ostream &os) {
    kiln::writeHeader(name, getEntries(*module), target, os);
  });
}

Expected<Model::Code> Model::translate(const Target &target, StringRef name,
                                       WeightsFile &weights,
                                       llvm::LLVMContext &codeContext) {
  SmallVector<Signature, 0> entries = getEntries(*module);
  Expected<SmallVector<VariableSpec, 0>> variables = getVariables(*module);
  if (!variables)
    return variables.takeError();
  inspect::Figures figures;
  if (Error error = schedule(target, figures))
    return error;
  if (binder != Binder::User)
    if (Error error = binder == Binder::Process
                          ? externalCode.load(*module)
                          : externalCode.checkFiles(*module))
      return error;
  std::optional<ProfileRows> rows;
  if (profile)
    rows = assignProfileRows(*module);
  GPUProgram gpu;
  if (target.gpu)
    if (Error error = getDeviceLayout(*module).moveInto(gpu.layout))
      return error;
  if (!weights.isOpen() &&
      (externalWeights ||
       countWeightBytes(*module, *variables) > kMaxEmbeddedBytes))
    if (Error error = weights.open())
      return error;
  if (weights.isOpen())
    if (Error error = weights.addConstants(*module))
      return error;
  if (failed(generateCode(*module, target)))
    return takeDiagnostic();
  DeviceCode kernels;
  if (target.gpu)
    if (Error error =
            takeDeviceCode(*module, *target.gpu, codeContext).moveInto(kernels))
      return error;
  std::unique_ptr<llvm::Module> code =
      translateToLLVM(*module, target, codeContext);
  if (!code)
    return takeDiagnostic();
  // The assembler is about to make a copy of the weights, so keep no other.
  module = nullptr;
  getWeights(&context).retain([](StringRef) { return false; });

  if (target.gpu)
    if (Error error = embedKernels(std::move(kernels), *target.gpu, *code, gpu))
      return error;
  addInterface(*code, name, entries, target, std::move(*variables),
               target.gpu ? &gpu : nullptr, rows,
               weights.isOpen() ? &weights : nullptr);
  figures.embed(*code, name);
  return code;
}

Expected<Model::Code> Model::translateEach(const Target &target, StringRef name,
                                           WeightsFile &weights,
                                           llvm::LLVMContext &codeContext) {
  // Each translation uses up the module and its weights.
  OwnedModule graph = std::move(module);
  WeightStore store = getWeights(&context);
  SmallVector<Target, 0> targets = getVariants(target);
  SmallVector<VariantCode, 0> variants;
  while (variants.size() < targets.size()) {
    const Target &variant = targets[variants.size()];
    module = graph->clone();
    getWeights(&context) = store;
    bool areEarlierEmbedded = !variants.empty() && !weights.isOpen();
    Expected<Code> code = translate(variant, name, weights, codeContext);
    if (!code)
      return code;
    variants.push_back({variant.tuneCPU, std::move(*code)});
    // All start again, since a file that only some machines need would be left
    // behind.
    if (!weights.isOpen() && countSharedBytes(variants) > kMaxEmbeddedBytes) {
      if (Error error = weights.open())
        return error;
      variants.clear();
    } else if (weights.isOpen() && areEarlierEmbedded) {
      variants.clear();
    }
  }
  return joinVariants(name, variants);
}

Error Model::writeCode(const Target &target, StringRef name, CodeFormat format,
                       OutputFile &file, WeightsFile &weights) {
  ReproducerScope scope;
  llvm::LLVMContext codeContext;
  Code code;
  if (Error error = (isCPUList(target.cpu)
                         ? translateEach(target, name, weights, codeContext)
                         : translate(target, name, weights, codeContext))
                        .moveInto(code))
    return error;
  if (weights.isOpen())
    if (Error error = weights.finish(*code))
      return error;
  if (Error error = resolveExternalCalls(
          *code, binder == Binder::Process ? &externalCode.addresses : nullptr))
    return error;
  if (Error error = optimize(*code, target))
    return error;
  return file.write([&](llvm::raw_pwrite_stream &os) {
    kiln::writeCode(*code, target, format, os);
  });
}

Error Model::writePTX(const Target &target, OutputFile &file) {
  ReproducerScope scope;
  if (Error error = lower(target, Stage::Schedule))
    return error;
  if (failed(generateCode(*module, target)))
    return takeDiagnostic();
  llvm::LLVMContext codeContext;
  Expected<DeviceCode> kernels =
      takeDeviceCode(*module, *target.gpu, codeContext);
  if (!kernels)
    return kernels.takeError();
  Expected<std::string> text = generatePTX(*kernels, *target.gpu);
  if (!text)
    return text.takeError();
  return file.write([&](raw_ostream &os) { os << *text; });
}

Error Model::writeLibrary(const Target &target, StringRef name, StringRef path,
                          WeightsFile &weights) {
  assert(target.isHostArchitecture() && "the runtime is this machine's");
  Expected<TemporaryFile> draft = TemporaryFile::create();
  if (!draft)
    return draft.takeError();
  OutputFile object(std::move(*draft));
  ArrayRef<std::string> extras;
  if (binder != Binder::Process) {
    binder = Binder::Linker;
    extras = externalCode.files;
  }
  if (Error error =
          writeCode(target, name, CodeFormat::Object, object, weights))
    return error;
  if (runtime.empty())
    return linkSharedLibrary(object.getDraftPath(), path, "", extras);

  Expected<TemporaryFile> copy = TemporaryFile::create();
  if (!copy)
    return copy.takeError();
  OutputFile archive(std::move(*copy));
  if (Error error = archive.write([&](raw_ostream &os) { os << runtime; }))
    return error;
  return linkSharedLibrary(object.getDraftPath(), path, archive.getDraftPath(),
                           extras);
}

/// Hands free memory back to the system, from glibc's heap or jemalloc's.
static void trimHeap() {
  malloc_trim(0);
  using Control = int(const char *, void *, size_t *, void *, size_t);
  // Arena 4096 stands for all of them.
  if (void *control = dlsym(RTLD_DEFAULT, "mallctl"))
    reinterpret_cast<Control *>(control)("arena.4096.purge", nullptr, nullptr,
                                         nullptr, 0);
}

Expected<std::unique_ptr<Library>> Model::compile(const Target &target,
                                                  int threads) {
  Expected<TemporaryFile> file = TemporaryFile::create();
  if (!file)
    return file.takeError();
  // The library's instance keeps this mapped after it has been removed.
  Expected<TemporaryFile> weightsDraft = TemporaryFile::create();
  if (!weightsDraft)
    return weightsDraft.takeError();
  WeightsFile weights(*weightsDraft);
  binder = Binder::Process;
  if (Error error = writeLibrary(target, "model", file->getPath(), weights))
    return error;
  // The heap would keep the room that the weights took, beside their mapping.
  if (weights.isOpen())
    trimHeap();
  return Library::open(file->getPath(), "", threads, signature.name,
                       weights.getPath());
}
