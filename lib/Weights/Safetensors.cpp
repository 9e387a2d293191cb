//===- Safetensors.cpp - The safetensors format ---------------------------===//
//
// A file is the length of a JSON header in 8 bytes, the header, and the data.
//
//===----------------------------------------------------------------------===//

#include "Parse.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/Nesting.h"
#include "kiln/Support/Text.h"
#include "kiln/Weights/TensorFiles.h"

#include "llvm/Support/EndianStream.h"
#include "llvm/Support/JSON.h"

using namespace kiln;
namespace endian = llvm::support::endian;
namespace json = llvm::json;

static constexpr llvm::StringLiteral kMetadataKey = "__metadata__";

/// The format's names, in the order of DType.
static constexpr llvm::StringLiteral kTypeNames[] = {
    "BOOL", "I8",  "I16", "I32",  "I64", "U8", "U16",
    "U32",  "U64", "F16", "BF16", "F32", "F64"};

static Expected<Tensor> readEntry(const json::Value &entry, StringRef data,
                                  std::shared_ptr<const void> owner) {
  std::string typeName;
  std::vector<int64_t> shape, range;
  json::Path::Root root;
  json::ObjectMapper fields(entry, root);
  if (!fields || !fields.map("dtype", typeName) ||
      !fields.map("shape", shape) || !fields.map("data_offsets", range) ||
      range.size() != 2 || range[0] < 0 || range[1] < range[0])
    return makeError("has a damaged description");
  const auto *known = llvm::find(kTypeNames, typeName);
  if (known == std::end(kTypeNames))
    return makeError("has type " + quote(typeName) +
                     ", which kiln does not support");
  auto type = DType(known - kTypeNames + static_cast<int>(DType::Bool));
  if (getCheckedByteSize(type, shape) != range[1] - range[0])
    return makeError("has " + Twine(range[1] - range[0]) +
                     " bytes, which is wrong for " +
                     describeTensor(type, shape));
  if (static_cast<size_t>(range[1]) > data.size())
    return makeError("lies past the end; the file is cut short");
  return adoptBytes(type, shape, data.slice(range[0], range[1]),
                    std::move(owner));
}

Expected<NamedTensors> kiln::readSafetensors(StringRef path) {
  auto file = readFile(path);
  if (!file)
    return file.takeError();
  StringRef rest = (*file)->getBuffer().substr(sizeof(uint64_t));
  if (!rest.starts_with("{"))
    return makeError(quote(path) + " is not a safetensors file");
  uint64_t headerSize = endian::read64le((*file)->getBufferStart());
  if (headerSize > rest.size())
    return makeError(quote(path) + " is cut short in its header");
  Expected<json::Value> header = parseJSON(rest.take_front(headerSize));
  if (!header)
    return withSubject(quote(path) + " has a damaged header:",
                       header.takeError());

  NamedTensors tensors;
  StringRef data = rest.drop_front(headerSize);
  size_t claimed = 0;
  for (const auto &[key, entry] : *header->getAsObject()) {
    if (StringRef(key) == kMetadataKey)
      continue;
    Expected<Tensor> tensor = readEntry(entry, data, *file);
    if (!tensor)
      return withSubject(quote(key) + " in " + quote(path), tensor.takeError());
    // A tensor may be a copy, so overlaps would let a small file fill memory.
    claimed += tensor->getBytes().size();
    if (claimed > data.size())
      return makeError(quote(path) + " is damaged: its tensors overlap");
    tensors[key.str()] = std::move(*tensor);
  }
  return tensors;
}

bool kiln::isSafetensorsKey(StringRef key) {
  return key != kMetadataKey && json::isUTF8(key);
}

void kiln::writeSafetensors(
    const NamedTensors &tensors, raw_ostream &os,
    const std::map<std::string, std::string> &metadata) {
  // The format allows no gaps, so wider types go first to stay aligned.
  auto entries = llvm::to_vector(llvm::make_pointer_range(tensors));
  llvm::sort(entries, [](const auto *a, const auto *b) {
    return std::pair(-getByteSize(a->second.getDType()), StringRef(a->first)) <
           std::pair(-getByteSize(b->second.getDType()), StringRef(b->first));
  });

  json::Object description;
  json::Object pairs;
  for (const auto &[key, value] : metadata)
    pairs[key] = value;
  if (!pairs.empty())
    description[kMetadataKey] = std::move(pairs);
  int64_t end = 0;
  for (const auto &[key, tensor] : llvm::make_pointee_range(entries)) {
    assert(isSafetensorsKey(key) && "the format cannot hold this key");
    int64_t begin = end;
    end += static_cast<int64_t>(tensor.getBytes().size());
    description[key] =
        json::Object{{"dtype", kTypeNames[static_cast<int>(tensor.getDType()) -
                                          static_cast<int>(DType::Bool)]},
                     {"shape", json::Array(tensor.getShape())},
                     {"data_offsets", {begin, end}}};
  }
  std::string header;
  llvm::raw_string_ostream(header) << json::Value(std::move(description));
  header.resize(llvm::alignTo(header.size(), sizeof(uint64_t)), ' ');

  endian::write<uint64_t>(os, header.size(), llvm::endianness::little);
  os << header;
  for (const auto *entry : entries)
    os.write(entry->second.getBytes().data(), entry->second.getBytes().size());
}
