//===- InputFile.cpp - Files that kiln reads ------------------------------===//

#include "kiln/Support/InputFile.h"

#include "kiln/Support/MappedPages.h"
#include "kiln/Support/ReadLog.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace kiln;

Expected<std::shared_ptr<const llvm::MemoryBuffer>>
kiln::readFile(StringRef path) {
  ReadLog::note(path);
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (!file)
    return makeError("cannot read " + quote(path) + ": " +
                     file.getError().message());
  StringRef bytes = (*file)->getBuffer();
  if (bytes.empty())
    return makeError(quote(path) + " is empty");
  if (bytes.starts_with("version https://git-lfs"))
    return makeError(quote(path) + " is a Git LFS pointer, not the file "
                                   "itself; fetch that with `git lfs pull`");
  return trackPages(std::move(*file));
}

std::string kiln::makeAbsolute(const Twine &path) {
  llvm::SmallString<128> absolute(path.str());
  std::ignore = llvm::sys::fs::make_absolute(absolute);
  llvm::sys::path::remove_dots(absolute);
  return absolute.str().str();
}

Error kiln::withSubject(const Twine &subject, Error error) {
  if (!error)
    return Error::success();
  return makeError(subject + " " + llvm::toString(std::move(error)));
}
