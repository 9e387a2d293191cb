//===- InputFile.cpp - Files that kiln reads ------------------------------===//

#include "kiln/Support/InputFile.h"

#include "kiln/Support/MappedPages.h"
#include "kiln/Support/ReadLog.h"
#include "kiln/Support/Text.h"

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

Error kiln::withSubject(const Twine &subject, Error error) {
  if (!error)
    return Error::success();
  return makeError(subject + " " + llvm::toString(std::move(error)));
}
