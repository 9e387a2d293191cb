//===- InputFile.h - Files that kiln reads --------------------------------===//

#ifndef KILN_SUPPORT_INPUTFILE_H
#define KILN_SUPPORT_INPUTFILE_H

#include "kiln/Support/LLVM.h"

#include "llvm/Support/MemoryBuffer.h"

#include <memory>

namespace kiln {

/// Maps the file at `path`, or reads it if it is small or a pipe. An empty file
/// and a Git LFS pointer are errors, since neither is ever what was meant.
Expected<std::shared_ptr<const llvm::MemoryBuffer>> readFile(StringRef path);

/// `path` as it is found from any folder. Links are not followed.
std::string makeAbsolute(const Twine &path);

/// Puts `subject` and a space before the message of `error`, which continues a
/// sentence: "is cut short".
Error withSubject(const Twine &subject, Error error);

} // namespace kiln

#endif // KILN_SUPPORT_INPUTFILE_H
