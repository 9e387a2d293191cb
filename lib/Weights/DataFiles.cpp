//===- DataFiles.cpp - Training data, in any format that kiln reads -------===//
//
// IDX is the format of MNIST: two zero bytes, a byte each for the type and the
// rank, then the sizes and the elements, all big-endian.
//
//===----------------------------------------------------------------------===//

#include "kiln/Weights/DataFiles.h"

#include "Parse.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"

#include "llvm/Support/Endian.h"

#include <algorithm>

using namespace kiln;

static Expected<Tensor> parseIdx(StringRef bytes,
                                 std::shared_ptr<const void> owner) {
  static const std::map<char, DType> kTypes = {
      {8, DType::U8},   {9, DType::I8},   {11, DType::I16},
      {12, DType::I32}, {13, DType::F32}, {14, DType::F64}};
  if (bytes.size() < 4 || bytes[0] || bytes[1] || !kTypes.contains(bytes[2]))
    return makeError("is not an .npy, .npz or IDX file");
  DType type = kTypes.at(bytes[2]);
  SmallVector<int64_t> shape(static_cast<unsigned char>(bytes[3]));
  for (int64_t &size : shape) {
    bytes = bytes.drop_front(4);
    if (bytes.size() < 4)
      return makeError("is cut short in its header");
    size = llvm::support::endian::read32be(bytes.data());
  }
  bytes = bytes.drop_front(4);
  if (getCheckedByteSize(type, shape) != static_cast<int64_t>(bytes.size()))
    return makeError("is cut short or damaged: it has " + Twine(bytes.size()) +
                     " bytes for " + describeTensor(type, shape));

  int64_t width = getByteSize(type);
  if (width == 1)
    return adoptBytes(type, shape, bytes, std::move(owner));
  Tensor result(type, shape);
  char *out = result.getMutableBytes().data();
  for (const char *in = bytes.begin(); in != bytes.end(); in += width)
    out = std::reverse_copy(in, in + width, out);
  return result;
}

Expected<NamedTensors> kiln::readDataFile(StringRef path) {
  auto file = readFile(path);
  if (!file)
    return file.takeError();
  StringRef bytes = (*file)->getBuffer();
  std::shared_ptr<const void> owner = *file;
  if (bytes.starts_with("PK"))
    return parseNpz(bytes, path, owner);
  if (bytes.starts_with("\x1F\x8B")) {
    auto plain = decompress(bytes, Compression::Gzip, UINT64_MAX);
    if (!plain)
      return makeError(quote(path) + " is cut short or damaged, and cannot be "
                                     "decompressed");
    bytes = *plain;
    owner = plain;
  }
  Expected<Tensor> tensor = bytes.starts_with("\x93")
                                ? parseNpy(bytes, std::move(owner))
                                : parseIdx(bytes, std::move(owner));
  if (!tensor)
    return withSubject(quote(path), tensor.takeError());
  return NamedTensors{{"", std::move(*tensor)}};
}
