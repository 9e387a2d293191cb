//===- ExternalCode.cpp - Where the user's C functions come from ----------===//

#include "kiln/Emit/ExternalCode.h"

#include "Kiln/IR/Extern.h"
#include "Sched/IR/Call.h"
#include "kiln/Emit/Link.h"
#include "kiln/Support/Advice.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/OutputFiles.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"
#include "llvm/Object/Archive.h"
#include "llvm/Object/ELFObjectFile.h"

#include <dlfcn.h>
#include <map>
#include <mutex>

using namespace kiln;
namespace object = llvm::object;

/// The functions that `module` calls, each with a node that does so.
using Calls = std::map<std::string, StringRef>;

static Calls listCalls(mlir::ModuleOp module) {
  Calls calls;
  auto add = [&](auto op) {
    calls.try_emplace(op.getSymbol().str(), getNodeName(op.getLoc()));
  };
  module.walk([&](ExternOp op) { add(op); });
  module.walk([&](sched::CallOp op) { add(op); });
  return calls;
}

static Error addDefinedSymbols(StringRef path, llvm::StringSet<> &names) {
  auto file = readFile(path);
  if (!file)
    return file.takeError();
  std::unique_ptr<object::Binary> binary =
      llvm::expectedToOptional(object::createBinary(**file)).value_or(nullptr);
  if (auto *archive =
          llvm::dyn_cast_if_present<object::Archive>(binary.get())) {
    for (const object::Archive::Symbol &symbol : archive->symbols())
      names.insert(symbol.getName());
    return Error::success();
  }
  auto *elf =
      llvm::dyn_cast_if_present<object::ELFObjectFileBase>(binary.get());
  if (!elf)
    return makeError(quote(path) + " is no object file, archive or shared "
                                   "library; compile C with `cc -fPIC -c`");
  for (object::ELFSymbolRef symbol : elf->isRelocatableObject()
                                         ? elf->symbols()
                                         : elf->getDynamicSymbolIterators()) {
    uint32_t flags = llvm::expectedToOptional(symbol.getFlags()).value_or(0);
    if ((flags & object::SymbolRef::SF_Global) &&
        !(flags & object::SymbolRef::SF_Undefined) &&
        symbol.getELFType() != llvm::ELF::STT_OBJECT)
      names.insert(llvm::expectedToOptional(symbol.getName()).value_or(""));
  }
  return Error::success();
}

/// Asking the linker would not do: it takes a function such as `round` from the
/// C library.
static Error checkDefined(const Calls &calls, ArrayRef<std::string> files) {
  llvm::StringSet<> defined;
  for (const std::string &path : files)
    if (Error error = addDefinedSymbols(path, defined))
      return error;
  for (const auto &[symbol, node] : calls) {
    if (defined.contains(symbol))
      continue;
    std::string text = (node.empty() ? "the model" : "node " + quote(node)) +
                       " calls the C function " + quote(symbol);
    if (files.empty())
      return makeError(text +
                       "; give the object file or library that defines "
                       "it" +
                       adviseCommandLine(" with --link"));
    return makeError(text + ", which is not in " + quoteAll(files) +
                     "; define it with KILN_CUSTOM_OP(" + symbol + ")");
  }
  return Error::success();
}

Error ExternalCode::checkFiles(mlir::ModuleOp module) const {
  return checkDefined(listCalls(module), files);
}

static Expected<void *> openOnce(ArrayRef<std::string> files,
                                 const std::vector<std::string> &symbols) {
  using Key = std::pair<std::vector<std::string>, std::vector<std::string>>;
  static std::map<Key, void *> handles;
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  void *&handle = handles[{files.vec(), symbols}];
  if (handle)
    return handle;

  Expected<TemporaryFile> library = TemporaryFile::create();
  if (!library)
    return library.takeError();
  if (Error error = linkFunctions(files, symbols, library->getPath()))
    return error;
  handle = dlopen(library->getPath().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    return makeError("cannot load " + quoteAll(files) + ": " + dlerror());
  return handle;
}

Error ExternalCode::load(mlir::ModuleOp module) {
  Calls calls = listCalls(module);
  std::erase_if(
      calls, [&](const auto &call) { return addresses.contains(call.first); });
  if (Error error = checkDefined(calls, files); error || calls.empty())
    return error;
  auto names = llvm::make_first_range(calls);
  std::vector<std::string> symbols(names.begin(), names.end());
  Expected<void *> handle = openOnce(files, symbols);
  if (!handle)
    return handle.takeError();
  for (const std::string &symbol : symbols) {
    void *address = dlsym(*handle, symbol.c_str());
    if (!address)
      return makeError("the C function " + quote(symbol) +
                       " is hidden; define it with KILN_CUSTOM_OP(" + symbol +
                       ")");
    addresses[symbol] = address;
  }
  return Error::success();
}

Error kiln::resolveExternalCalls(llvm::Module &code,
                                 const llvm::StringMap<void *> *addresses) {
  for (llvm::Function &function : llvm::make_early_inc_range(code)) {
    if (!function.getName().starts_with(kExternPrefix))
      continue;
    std::string symbol = function.getName().substr(kExternPrefix.size()).str();
    if (addresses) {
      function.replaceAllUsesWith(llvm::ConstantExpr::getIntToPtr(
          llvm::ConstantInt::get(
              llvm::Type::getInt64Ty(code.getContext()),
              reinterpret_cast<uintptr_t>(addresses->at(symbol))),
          function.getType()));
      function.eraseFromParent();
    } else if (code.getNamedValue(symbol)) {
      return makeError("the C function " + quote(symbol) +
                       " has a name that the model's own code uses; rename it");
    } else {
      function.setName(symbol);
    }
  }
  return Error::success();
}
