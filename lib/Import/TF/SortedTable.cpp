//===- SortedTable.cpp - The format of a checkpoint's index ---------------===//
//
// A footer locates the index block, whose values locate the data blocks. A
// block lists entries whose keys share a prefix with the key before.
//
//===----------------------------------------------------------------------===//

#include "SortedTable.h"

#include "kiln/Builder/Message.h"

#include "llvm/Support/Endian.h"
#include "llvm/Support/LEB128.h"

#include <array>
#include <bit>

using namespace kiln;
using namespace kiln::tf;
using build::fail;
using llvm::support::endian::read32le;
using llvm::support::endian::read64le;

/// Takes the whole words off `bytes` and into `state`, if the CPU can.
#if defined(__x86_64__)
__attribute__((target("sse4.2"))) static void addWords(StringRef &bytes,
                                                       uint32_t &state) {
  if (!__builtin_cpu_supports("sse4.2"))
    return;
  uint64_t wide = state;
  const char *next = bytes.begin();
  for (; bytes.end() - next >= 8; next += 8)
    wide = __builtin_ia32_crc32di(wide, read64le(next));
  bytes = bytes.take_back(bytes.size() % 8);
  state = uint32_t(wide);
}
#else
static void addWords(StringRef &bytes, uint32_t &state) {}
#endif

uint32_t tf::computeCRC32C(StringRef bytes, uint32_t crc) {
  static constexpr std::array<uint32_t, 256> kTable = [] {
    constexpr uint32_t kPolynomial = 0x82F63B78;
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit)
        table[byte] = (table[byte] >> 1) ^ (table[byte] & 1 ? kPolynomial : 0);
    }
    return table;
  }();
  uint32_t state = ~crc;
  addWords(bytes, state);
  for (uint8_t byte : bytes.bytes())
    state = kTable[(state ^ byte) & 0xFF] ^ (state >> 8);
  return ~state;
}

uint32_t tf::maskCRC(uint32_t crc) { return std::rotr(crc, 15) + 0xA282EAD8; }

std::optional<uint64_t> tf::takeVarint(StringRef &bytes) {
  unsigned length = 0;
  const char *error = nullptr;
  uint64_t value = llvm::decodeULEB128(bytes.bytes_begin(), &length,
                                       bytes.bytes_end(), &error);
  if (error || bytes.empty())
    return std::nullopt;
  bytes = bytes.drop_front(length);
  return value;
}

/// Takes a varint that may be at most `limit`.
static uint64_t takeSize(StringRef &bytes, uint64_t limit) {
  std::optional<uint64_t> size = takeVarint(bytes);
  if (!size || *size > limit)
    fail("is damaged: a size in it is out of range");
  return *size;
}

/// Calls `visit` with each entry of the block that `handle` locates.
static void readBlock(StringRef file, StringRef handle,
                      function_ref<void(StringRef, StringRef)> visit) {
  constexpr size_t kTrailerSize = 5, kWordSize = 4;
  uint64_t offset = takeSize(handle, file.size() - kTrailerSize);
  uint64_t size = takeSize(handle, file.size() - kTrailerSize - offset);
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
  readBlock(file, footer, [&](StringRef, StringRef handle) {
    readBlock(file, handle, [&](StringRef key, StringRef value) {
      entries.emplace(key, value);
    });
  });
  return entries;
}
