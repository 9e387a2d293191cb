//===- ReadLog.cpp - The files that a result was made from ----------------===//

#include "kiln/Support/ReadLog.h"

#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"

#include "llvm/Support/FileSystem.h"

#include <mutex>

using namespace kiln;

static std::mutex mutex;
static ReadLog *current = nullptr;

ReadLog::ReadLog() {
  std::scoped_lock lock(mutex);
  assert(!current && "there is a log already");
  current = this;
}

ReadLog::~ReadLog() {
  std::scoped_lock lock(mutex);
  current = nullptr;
}

void ReadLog::note(const Twine &path) {
  std::scoped_lock lock(mutex);
  if (!current || !llvm::sys::fs::is_regular_file(path))
    return;
  // The build tool may work in another folder than kiln did.
  current->paths.insert(makeAbsolute(path));
}

/// Spells a path as C compilers do in their dependency files.
static std::string escapeForMake(StringRef path) {
  std::string text;
  size_t backslashes = 0;
  for (char c : path) {
    if (c == ' ' || c == '\t')
      text.append(backslashes + 1, '\\');
    else if (c == '#')
      text += '\\';
    else if (c == '$')
      text += '$';
    text += c;
    backslashes = c == '\\' ? backslashes + 1 : 0;
  }
  return text;
}

Expected<std::string> ReadLog::getRule(StringRef target) const {
  std::scoped_lock lock(mutex);
  SmallVector<StringRef> names = {target};
  llvm::append_range(names, paths);
  for (StringRef name : names)
    if (name.find_first_of("\r\n") != StringRef::npos)
      return makeError("a dependency file cannot name " + quote(name) +
                       ", which has a line break; rename it");

  std::string rule = escapeForMake(target) + ":", emptyRules;
  for (StringRef path : paths) {
    rule += " \\\n  " + escapeForMake(path);
    // Without one, Make stops at a file that the model no longer has.
    emptyRules += escapeForMake(path) + ":\n";
  }
  return rule + "\n" + emptyRules;
}
