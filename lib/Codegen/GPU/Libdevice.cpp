//===- Libdevice.cpp - NVIDIA's math functions ----------------------------===//

#include "Libdevice.h"

#include "kiln/Support/Text.h"

#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/SourceMgr.h"

#include <cstdlib>

namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;

namespace kiln::codegen::cuda {

/// Where libdevice may be. A toolkit that the user names is the only choice.
static SmallVector<std::string> getCandidates() {
  auto inToolkit = [](const Twine &root) {
    return (root + "/nvvm/libdevice/libdevice.10.bc").str();
  };
  for (const char *variable : {"CUDA_HOME", "CUDA_PATH"})
    if (const char *root = std::getenv(variable); root && *root)
      return {inToolkit(root)};

  SmallVector<std::string> candidates;
  for (StringRef tool : {"nvcc", "ptxas"}) {
    llvm::ErrorOr<std::string> found = llvm::sys::findProgramByName(tool);
    llvm::SmallString<128> real;
    if (found && !fs::real_path(*found, real))
      candidates.push_back(
          inToolkit(path::parent_path(path::parent_path(real))));
  }
  candidates.push_back(inToolkit("/usr/local/cuda"));
  candidates.emplace_back(
      "/usr/lib/nvidia-cuda-toolkit/libdevice/libdevice.10.bc");
  return candidates;
}

static SmallVector<std::string> getUndefined(const llvm::Module &module) {
  SmallVector<std::string> names;
  for (const llvm::Function &function : module) {
    StringRef name = function.getName();
    if (function.isDeclaration() && !function.use_empty() &&
        name.consume_front("__nv_"))
      names.push_back(name.str());
  }
  return names;
}

Error linkLibdevice(llvm::Module &module) {
  SmallVector<std::string> needed = getUndefined(module);
  if (needed.empty())
    return Error::success();
  SmallVector<std::string> candidates = getCandidates();
  const std::string *file = llvm::find_if(
      candidates, [](const std::string &name) { return fs::exists(name); });
  if (file == candidates.end())
    return makeError(
        "on a GPU, " + quoteAll(needed) +
        " must come from the CUDA toolkit's libdevice, which is not at " +
        quoteAll(candidates) +
        "; install the toolkit and set CUDA_HOME to its folder, "
        "or use --place to keep those ops on the CPU");

  llvm::SMDiagnostic diagnostic;
  std::unique_ptr<llvm::Module> library =
      llvm::getLazyIRFileModule(*file, diagnostic, module.getContext());
  if (!library)
    return makeError("cannot read " + quote(*file) + ": " +
                     diagnostic.getMessage());
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  auto internalize = [](llvm::Module &linked, const llvm::StringSet<> &names) {
    for (StringRef name : names.keys())
      if (llvm::GlobalValue *value = linked.getNamedValue(name);
          value && !value->isDeclaration())
        value->setLinkage(llvm::GlobalValue::InternalLinkage);
  };
  if (llvm::Linker::linkModules(module, std::move(library),
                                llvm::Linker::LinkOnlyNeeded, internalize) ||
      !getUndefined(module).empty())
    return makeError(quote(*file) + " does not provide " + quoteAll(needed) +
                     "; set CUDA_HOME to the folder of a CUDA toolkit");
  return Error::success();
}

} // namespace kiln::codegen::cuda
