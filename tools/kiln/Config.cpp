//===- Config.cpp - kiln config -------------------------------------------===//

#include "Commands.h"
#include "kiln/Emit/Link.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/raw_ostream.h"

using namespace kiln;

/// As pkg-config does, so that a recipe of Make or `eval` sees one word.
static std::string escapeForShell(StringRef path) {
  std::string word;
  for (char c : path) {
    if (StringRef(" \t\\\"'`$&|;<>()[]{}*?#!").contains(c))
      word += '\\';
    word += c;
  }
  return word;
}

Error kiln::configCommand(const CommandLine &line) {
  Expected<std::string> runtime = findOwnLibrary("libkiln_runtime.a");
  if (!runtime)
    return runtime.takeError();
  using llvm::sys::path::parent_path;
  std::string prefix = parent_path(parent_path(*runtime)).str();
  bool compiles = line.has(Flag::CompilerFlags),
       links = line.has(Flag::LinkerFlags);
  if (line.has(Flag::Prefix)) {
    if (compiles || links)
      return makeError("--prefix does not go with --cflags or --libs");
    llvm::outs() << prefix << '\n';
    return Error::success();
  }

  SmallVector<std::string> words;
  if (compiles || !links) {
    std::string header = prefix + "/include/kiln/runtime.h";
    if (!llvm::sys::fs::exists(header))
      return makeError("the header " + quote(header) +
                       " is missing; keep kiln's bin and include folders "
                       "together");
    words.push_back("-I" + escapeForShell(prefix + "/include"));
  }
  if (links || !compiles)
    words.push_back(escapeForShell(*runtime) + " -lm -pthread -ldl");
  llvm::outs() << llvm::join(words, " ") << '\n';
  return Error::success();
}
