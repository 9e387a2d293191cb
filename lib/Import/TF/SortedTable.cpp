//===- SortedTable.cpp - The format of a checkpoint's index ---------------===//
//
// A footer locates the index block, whose values locate the data blocks. A
// block lists entries whose keys share a prefix with the key before.
//
//===----------------------------------------------------------------------===//

#include "SortedTable.h"

#include "kiln/Builder/Message.h"
#include "kiln/Support/Checksum.h"
#include "kiln/Support/Varint.h"

#include "llvm/Support/Endian.h"

using namespace kiln;
using namespace kiln::tf;
using build::fail;
using llvm::support::endian::read32le;
using llvm::support::endian::read64le;

/// Takes a varint that may be at most `limit`.
static uint64_t takeSize(StringRef &bytes, uint64_t limit) {
  std::optional<uint64_t> size = takeVarint(bytes);
  if (!size || *size > limit)
    fail("is damaged: a size in it is out of range");
  return *size;
}

/// Calls `visit` with each entry of the block that `handle` locates, which must
/// not start before `first`. Returns where it ends.
static uint64_t readBlock(StringRef file, StringRef handle, uint64_t first,
                          function_ref<void(StringRef, StringRef)> visit) {
  constexpr size_t kTrailerSize = 5, kWordSize = 4;
  uint64_t offset = takeSize(handle, file.size() - kTrailerSize);
  uint64_t size = takeSize(handle, file.size() - kTrailerSize - offset);
  if (offset < first)
    fail("is damaged: its blocks overlap");
  if (maskCRC(computeCRC32C(file.substr(offset, size + 1))) !=
      read32le(file.data() + offset + size + 1))
    fail("is damaged: a checksum does not match");
  if (file[offset + size] != 0)
    fail("is compressed, which kiln does not read; load the checkpoint in "
         "TensorFlow and save it again");

  // The entries are followed by points to search from, and their number.
  StringRef block = file.substr(offset, size);
  if (size < kWordSize || read32le(block.end() - kWordSize) >= size / kWordSize)
    fail("is damaged: a block in it is malformed");
  block = block.drop_back((read32le(block.end() - kWordSize) + 1) * kWordSize);
  std::string key;
  while (!block.empty()) {
    key.resize(takeSize(block, key.size()));
    uint64_t suffixSize = takeSize(block, block.size());
    uint64_t valueSize = takeSize(block, block.size());
    if (suffixSize + valueSize > block.size())
      fail("is damaged: a block in it is malformed");
    key += block.take_front(suffixSize);
    visit(key, block.substr(suffixSize, valueSize));
    block = block.drop_front(suffixSize + valueSize);
  }
  return offset + size;
}

std::map<std::string, StringRef> tf::readSortedTable(StringRef file) {
  constexpr size_t kFooterSize = 48;
  constexpr uint64_t kMagic = 0xDB4775248B80FB57;
  if (file.size() < kFooterSize || read64le(file.end() - 8) != kMagic)
    fail("is truncated, or is not a checkpoint's index");
  StringRef footer = file.take_back(kFooterSize);
  // The first offset and size are those of a block that is always empty.
  takeSize(footer, file.size());
  takeSize(footer, file.size());
  std::map<std::string, StringRef> entries;
  // TensorFlow spells out every 16th key, so sharing cannot save more than
  // this.
  constexpr uint64_t kMostSharing = 64;
  uint64_t end = 0, keyBytes = 0;
  readBlock(file, footer, 0, [&](StringRef, StringRef handle) {
    end = readBlock(file, handle, end, [&](StringRef key, StringRef value) {
      keyBytes += key.size();
      if (keyBytes > kMostSharing * file.size() || value.size() > INT32_MAX)
        fail("is damaged: its entries are too long");
      entries.emplace(key, value);
    });
  });
  return entries;
}
