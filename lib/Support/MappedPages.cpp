//===- MappedPages.cpp - Keeping mapped files out of memory ---------------===//

#include "kiln/Support/MappedPages.h"

#include <atomic>
#include <mutex>
#include <sys/mman.h>
#include <vector>

using namespace kiln;

static constexpr size_t kBytesBetweenReleases = 64 << 20;

namespace {
struct MappedFiles {
  std::mutex mutex;
  std::vector<std::weak_ptr<llvm::MemoryBuffer>> files;
};
} // namespace

static MappedFiles &getMappedFiles() {
  static MappedFiles mapped;
  return mapped;
}

std::shared_ptr<llvm::MemoryBuffer>
kiln::trackPages(std::unique_ptr<llvm::MemoryBuffer> file) {
  std::shared_ptr<llvm::MemoryBuffer> shared = std::move(file);
  if (shared->getBufferKind() != llvm::MemoryBuffer::MemoryBuffer_MMap)
    return shared;
  auto &[mutex, files] = getMappedFiles();
  std::scoped_lock lock(mutex);
  if (files.size() == files.capacity())
    std::erase_if(files, [](const auto &weak) { return weak.expired(); });
  files.push_back(shared);
  return shared;
}

void kiln::noteMemoryUse(size_t bytes) {
  static std::atomic<size_t> used;
  if (used.fetch_add(bytes, std::memory_order_relaxed) + bytes <
      kBytesBetweenReleases)
    return;
  used = 0;
  auto &[mutex, files] = getMappedFiles();
  std::scoped_lock lock(mutex);
  // The buffer's own dontNeedIfMmap goes by posix_madvise, which glibc ignores.
  for (const auto &weak : files)
    if (std::shared_ptr<llvm::MemoryBuffer> file = weak.lock())
      madvise(const_cast<char *>(file->getBufferStart()), file->getBufferSize(),
              MADV_DONTNEED);
}

void kiln::forEachChunk(ArrayRef<char> bytes,
                        function_ref<void(ArrayRef<char>)> visit) {
  while (!bytes.empty()) {
    ArrayRef<char> chunk = bytes.take_front(1 << 20);
    visit(chunk);
    noteMemoryUse(chunk.size());
    bytes = bytes.drop_front(chunk.size());
  }
}
