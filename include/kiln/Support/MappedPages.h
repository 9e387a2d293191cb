//===- MappedPages.h - Keeping mapped files out of memory -----------------===//
//
// A page of a mapped file counts as the process's memory from when it is read.
// So whenever memory may have grown by a few tens of megabytes, all such pages
// are handed back. They stay valid, and return from the system's cache if they
// are read again.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_SUPPORT_MAPPEDPAGES_H
#define KILN_SUPPORT_MAPPEDPAGES_H

#include "kiln/Support/LLVM.h"

#include "llvm/Support/MemoryBuffer.h"

#include <memory>

namespace kiln {

/// Shares `file`, whose pages may be handed back from now on.
std::shared_ptr<llvm::MemoryBuffer>
trackPages(std::unique_ptr<llvm::MemoryBuffer> file);

/// Says that `bytes` are being allocated, or have been read from what may be a
/// mapped file.
void noteMemoryUse(size_t bytes);

/// Calls `visit` with each megabyte of `bytes` in order, and notes its use.
void forEachChunk(ArrayRef<char> bytes,
                  function_ref<void(ArrayRef<char>)> visit);

} // namespace kiln

#endif // KILN_SUPPORT_MAPPEDPAGES_H
