//===- Npz.cpp - NumPy's zip archive of arrays ----------------------------===//
//
// Members are found through the central directory, since a zip that was written
// to a stream does not give their sizes in front of them.
//
//===----------------------------------------------------------------------===//

#include "Parse.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"
#include "kiln/Weights/TensorFiles.h"

#include "llvm/Support/DataExtractor.h"

#include <zlib.h>

using namespace kiln;

namespace {
/// Little-endian fields at offsets from the start of a record. One that lies
/// past the end reads as zero.
class Record {
public:
  explicit Record(StringRef bytes) : bytes(bytes) {}
  uint64_t get(uint64_t offset, uint32_t width) const {
    return llvm::DataExtractor(bytes, /*IsLittleEndian=*/true, 8)
        .getUnsigned(&offset, width);
  }
  bool is(StringRef signature, size_t size) const {
    return bytes.starts_with(signature) && bytes.size() >= size;
  }

private:
  StringRef bytes;
};

struct Member {
  StringRef name;
  uint64_t flags, method, checksum, storedSize, size, offset;
};
} // namespace

static Error damagedArchive() {
  return makeError("is cut short or damaged; copy or save it again");
}

/// Finds the central directory by the records that end the archive.
static Expected<StringRef> findDirectory(StringRef archive) {
  constexpr size_t kEndSize = 22, kLocatorSize = 20;
  if (archive.starts_with("\x93NUMPY"))
    return makeError("is one array, not an .npz archive; give it as "
                     "--input NAME=FILE");
  if (!archive.starts_with("PK"))
    return makeError("is not an .npz archive; write one with numpy.savez");
  if (archive.size() < kEndSize)
    return damagedArchive();
  StringRef tail = archive.take_back(kEndSize + UINT16_MAX);
  size_t end = tail.drop_back(kEndSize - 4).rfind("PK\5\6");
  if (end == StringRef::npos)
    return damagedArchive();
  end += archive.size() - tail.size();

  Record record(archive.substr(end));
  uint64_t size = record.get(12, 4), offset = record.get(16, 4);
  Record locator(archive.take_front(end).take_back(kLocatorSize));
  if (locator.is("PK\6\7", kLocatorSize)) {
    Record wide(archive.substr(locator.get(8, 8)));
    if (!wide.is("PK\6\6", 56))
      return damagedArchive();
    size = wide.get(40, 8);
    offset = wide.get(48, 8);
  }
  StringRef directory = archive.substr(offset, size);
  if (directory.size() != size)
    return damagedArchive();
  return directory;
}

/// Takes from the zip64 extra field each number that did not fit 32 bits.
static void widen(Member &member, StringRef extras) {
  while (extras.size() >= 4) {
    Record extra(extras);
    uint64_t at = 4;
    if (extra.get(0, 2) == 1)
      for (uint64_t *field : {&member.size, &member.storedSize, &member.offset})
        if (*field == UINT32_MAX)
          *field = extra.get(std::exchange(at, at + 8), 8);
    extras = extras.substr(4 + extra.get(2, 2));
  }
}

static Expected<Member> takeMember(StringRef &directory) {
  constexpr size_t kFixedSize = 46;
  Record record(directory);
  uint64_t nameSize = record.get(28, 2), extraSize = record.get(30, 2);
  uint64_t size = kFixedSize + nameSize + extraSize + record.get(32, 2);
  if (!record.is("PK\1\2", size))
    return damagedArchive();
  Member member = {.name = directory.substr(kFixedSize, nameSize),
                   .flags = record.get(8, 2),
                   .method = record.get(10, 2),
                   .checksum = record.get(16, 4),
                   .storedSize = record.get(20, 4),
                   .size = record.get(24, 4),
                   .offset = record.get(42, 4)};
  widen(member, directory.substr(kFixedSize + nameSize, extraSize));
  directory = directory.drop_front(size);
  return member;
}

static Expected<Tensor> readMember(const Member &member, StringRef archive,
                                   std::shared_ptr<const void> owner) {
  constexpr size_t kFixedSize = 30;
  if ((member.flags & 1) || (member.method && member.method != Z_DEFLATED))
    return makeError("is encrypted, or compressed in a way that NumPy does "
                     "not use; save it with numpy.savez");
  StringRef bytes = archive.substr(member.offset);
  Record record(bytes);
  if (!record.is("PK\3\4", kFixedSize))
    return damagedArchive();
  bytes = bytes.substr(kFixedSize + record.get(26, 2) + record.get(28, 2),
                       member.storedSize);
  if (member.method == Z_DEFLATED) {
    auto plain = decompress(bytes, Compression::Deflate, member.size);
    if (!plain)
      return damagedArchive();
    bytes = *plain;
    owner = plain;
  }
  if (bytes.size() != member.size ||
      crc32_z(0, bytes.bytes_begin(), bytes.size()) != member.checksum)
    return damagedArchive();
  return parseNpy(bytes, std::move(owner));
}

Expected<NamedTensors> kiln::readNpz(StringRef path) {
  auto file = readFile(path);
  if (!file)
    return file.takeError();
  return parseNpz((*file)->getBuffer(), path, *file);
}

Expected<NamedTensors>
kiln::parseNpz(StringRef archive, StringRef path,
               const std::shared_ptr<const void> &owner) {
  Expected<StringRef> directory = findDirectory(archive);
  if (!directory)
    return withSubject(quote(path), directory.takeError());

  NamedTensors tensors;
  uint64_t unclaimed = archive.size();
  while (!directory->empty()) {
    Expected<Member> member = takeMember(*directory);
    if (!member)
      return withSubject(quote(path), member.takeError());
    // Members that overlap would let a small file fill memory.
    if (member->storedSize > unclaimed)
      return withSubject(quote(path), damagedArchive());
    unclaimed -= member->storedSize;
    StringRef name = member->name;
    name.consume_back(".npy");
    Expected<Tensor> tensor = readMember(*member, archive, owner);
    if (!tensor)
      return withSubject(quote(name) + " in " + quote(path),
                         tensor.takeError());
    tensors[name.str()] = std::move(*tensor);
  }
  return tensors;
}
