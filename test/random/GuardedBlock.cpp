//===- GuardedBlock.cpp - Memory between guard pages ----------------------===//

#include "GuardedBlock.h"

#include "llvm/Support/ErrorHandling.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

using namespace kiln::check;

/// Wide enough that a stray row does not step over it.
static constexpr size_t kGuardBytes = 1 << 20;

/// Mappings that are free, by size. Making one costs more than most kernels do.
static std::vector<char *> &getSpares(size_t capacity) {
  static std::map<size_t, std::vector<char *>> spares;
  return spares[capacity];
}

static char *takePages(size_t capacity) {
  if (std::vector<char *> &spares = getSpares(capacity); !spares.empty()) {
    char *pages = spares.back();
    spares.pop_back();
    return pages;
  }
  void *range = mmap(nullptr, capacity + 2 * kGuardBytes, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (range == MAP_FAILED || mprotect(static_cast<char *>(range) + kGuardBytes,
                                      capacity, PROT_READ | PROT_WRITE) != 0)
    llvm::report_bad_alloc_error("cannot map a guarded block");
  return static_cast<char *>(range) + kGuardBytes;
}

GuardedBlock::GuardedBlock(size_t bytes, Side side)
    : size(bytes),
      capacity(std::bit_ceil(std::max<size_t>(bytes, getpagesize()))),
      // As floats, the first makes NaNs and the second huge numbers.
      rubbish(side == Side::End ? '\xff' : '\x7b') {
  pages = takePages(capacity);
  data = side == Side::End || size == 0 ? pages + capacity - size : pages;
  std::memset(pages, rubbish, capacity);
}

GuardedBlock::~GuardedBlock() { getSpares(capacity).push_back(pages); }

bool GuardedBlock::areMarginsIntact() const {
  const char *margin = data == pages ? data + size : pages;
  size_t bytes = capacity - size;
  return bytes == 0 || (*margin == rubbish &&
                        std::memcmp(margin, margin + 1, bytes - 1) == 0);
}
