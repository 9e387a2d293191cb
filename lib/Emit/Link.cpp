//===- Link.cpp - From an object file to a shared library -----------------===//

#include "kiln/Emit/Link.h"

#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/BinaryFormat/Magic.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/raw_ostream.h"

#include <link.h>
#include <mutex>
#include <string>

LLD_HAS_DRIVER(elf)

using namespace kiln;

Expected<std::string> kiln::findOwnLibrary(StringRef name) {
  llvm::SmallString<128> path(llvm::sys::fs::getMainExecutable(
      "kiln", reinterpret_cast<void *>(&findOwnLibrary)));
  llvm::sys::path::append(path, "../../lib", name);
  llvm::sys::path::remove_dots(path, /*remove_dot_dot=*/true);
  if (!llvm::sys::fs::exists(path))
    return makeError("the library " + quote(path) +
                     " is missing; keep kiln's bin and lib folders together");
  return path.str().str();
}

/// The parts of the C library that this process has loaded. They are there even
/// where no development files are, and they give each symbol its version.
static SmallVector<std::string> findSystemLibraries() {
  SmallVector<std::string> paths;
  auto visit = [](dl_phdr_info *library, size_t, void *found) {
    StringRef name = llvm::sys::path::filename(library->dlpi_name);
    for (StringRef prefix :
         {"libc.so", "libm.so", "libpthread.so", "libdl.so", "ld-"})
      if (name.starts_with(prefix))
        static_cast<decltype(paths) *>(found)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(visit, &paths);
  return paths;
}

/// The words that link the user's `files`, and let the loader find those that
/// are shared libraries from any folder.
static SmallVector<std::string> describeFiles(ArrayRef<std::string> files) {
  SmallVector<std::string> words;
  for (const std::string &file : files) {
    std::string path = makeAbsolute(file);
    words.push_back(path);
    llvm::file_magic kind;
    if (!llvm::identify_magic(path, kind) &&
        kind == llvm::file_magic::elf_shared_object)
      words.push_back(("--rpath=" + llvm::sys::path::parent_path(path)).str());
  }
  return words;
}

static Error runLinker(ArrayRef<std::string> inputs, StringRef output) {
  // -Bsymbolic binds each library to its own copy of the runtime.
  SmallVector<std::string> words = {"ld.lld",         "-shared",
                                    "-Bsymbolic",     "--no-undefined",
                                    "--eh-frame-hdr", "--gc-sections",
                                    "--threads=1",    "-znoexecstack",
                                    "-znow",          "-o",
                                    output.str()};
  llvm::append_range(words, inputs);
  words.push_back("--as-needed");
  llvm::append_range(words, findSystemLibraries());
  SmallVector<const char *> arguments;
  for (const std::string &word : words)
    arguments.push_back(word.c_str());

  // lld keeps its state in globals.
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  std::string log;
  llvm::raw_string_ostream os(log);
  if (lld::lldMain(arguments, os, os, {{lld::Gnu, &lld::elf::link}}).retCode)
    return makeError("cannot link the shared library: " +
                     StringRef(log).rtrim());
  return Error::success();
}

Error kiln::linkSharedLibrary(StringRef object, StringRef output,
                              StringRef runtime, ArrayRef<std::string> extras) {
  Expected<std::string> archive =
      runtime.empty() ? findOwnLibrary("libkiln_runtime.a") : runtime.str();
  if (!archive)
    return archive.takeError();
  SmallVector<std::string> inputs = {object.str(), "--whole-archive", *archive,
                                     "--no-whole-archive"};
  llvm::append_range(inputs, describeFiles(extras));
  return runLinker(inputs, output);
}

Error kiln::linkFunctions(ArrayRef<std::string> files,
                          ArrayRef<std::string> symbols, StringRef output) {
  SmallVector<std::string> inputs = describeFiles(files);
  for (const std::string &symbol : symbols)
    inputs.push_back("--undefined=" + symbol);
  return runLinker(inputs, output);
}
