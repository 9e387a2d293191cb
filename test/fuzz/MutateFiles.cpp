//===- MutateFiles.cpp - Changes within lengths and checksums -------------===//

#include "Import/TF/SortedTable.h"
#include "Mutators.h"
#include "kiln/Builder/Message.h"
#include "kiln/Support/Checksum.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CRC.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/LEB128.h"

using namespace kiln;
using fuzz::Random;
namespace endian = llvm::support::endian;

template <typename T>
static std::string toBytes(T value) {
  std::string bytes(sizeof(T), 0);
  endian::write<T>(bytes.data(), value, llvm::endianness::little);
  return bytes;
}

static std::string toVarint(uint64_t value) {
  std::string bytes;
  llvm::raw_string_ostream os(bytes);
  llvm::encodeULEB128(value, os);
  return bytes;
}

/// Changes the text that follows its own length, a `T` at `offset`.
template <typename T>
static void mutateHeader(std::string &content, size_t offset, StringRef donor,
                         Random &random) {
  size_t start = offset + sizeof(T);
  if (content.size() < start || random.oneIn(4))
    return fuzz::mutateBytes(content, donor, random);
  std::string header = content.substr(
      start, endian::read<T>(&content[offset], llvm::endianness::little));
  size_t length = sizeof(T) + header.size();
  fuzz::mutateText(header, donor, random);
  content.replace(offset, length, toBytes<T>(header.size()) + header);
}

void fuzz::mutateNpy(std::string &content, StringRef donor, Random &random) {
  mutateHeader<uint16_t>(content, /*offset=*/8, donor, random);
}

void fuzz::mutateSafetensors(std::string &content, StringRef donor,
                             Random &random) {
  mutateHeader<uint64_t>(content, /*offset=*/0, donor, random);
  // A checkpoint's checksum is taken with zeros for its own digits.
  constexpr StringRef kKey = R"("kiln.crc32":")";
  constexpr size_t kDigits = 8;
  size_t at = content.find(kKey);
  if (at == std::string::npos || random.oneIn(16))
    return;
  at += kKey.size();
  content.replace(at, kDigits, kDigits, '0');
  uint32_t sum = llvm::crc32(llvm::arrayRefFromStringRef(content));
  content.replace(at, kDigits, llvm::formatv("{0:x-8}", sum).str());
}

static std::string makeEntry(StringRef key, StringRef value) {
  return toVarint(0) + toVarint(key.size()) + toVarint(value.size()) +
         key.str() + value.str();
}

/// Appends a block with its checksum to `file`, and returns what locates it.
static std::string addBlock(std::string &file, const std::string &entries) {
  std::string block = entries + toBytes<uint32_t>(0) + toBytes<uint32_t>(1);
  std::string handle = toVarint(file.size()) + toVarint(block.size());
  block += '\0';
  file += block + toBytes(maskCRC(computeCRC32C(block)));
  return handle;
}

void fuzz::mutateCheckpointIndex(std::string &content, StringRef donor,
                                 Random &random) try {
  if (random.oneIn(16))
    return mutateBytes(content, donor, random);
  std::map<std::string, StringRef> table = tf::readSortedTable(content);
  auto pickEntry = [&] {
    return std::next(table.begin(), ptrdiff_t(random.below(table.size())));
  };
  std::string entries;
  auto chosen = pickEntry();
  for (const auto &[key, stored] : table) {
    std::string value = stored.str();
    if (key == chosen->first)
      mutateMessage(value, pickEntry()->second, random);
    entries += makeEntry(key, value);
  }
  if (random.oneIn(8))
    mutateBytes(entries, donor, random);

  constexpr size_t kHandlesSize = 40, kMagicSize = 8;
  std::string file;
  std::string handle = addBlock(file, entries);
  std::string footer = addBlock(file, "");
  footer += addBlock(file, makeEntry("\xFF", handle));
  footer.resize(kHandlesSize);
  content = file + footer + StringRef(content).take_back(kMagicSize).str();
} catch (const build::BuildError &) {
  mutateBytes(content, donor, random);
}
