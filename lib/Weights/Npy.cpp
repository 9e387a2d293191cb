//===- Npy.cpp - NumPy's format for one array -----------------------------===//

#include "Parse.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/Text.h"
#include "kiln/Weights/TensorFiles.h"

#include "llvm/Support/EndianStream.h"

#include <algorithm>
#include <cstring>

using namespace kiln;
namespace endian = llvm::support::endian;

static constexpr llvm::StringLiteral kMagic = "\x93NUMPY";

/// NumPy's codes, without the mark of byte order.
static constexpr std::pair<llvm::StringLiteral, DType> kTypeCodes[] = {
    {"b1", DType::Bool}, {"i1", DType::I8},  {"i2", DType::I16},
    {"i4", DType::I32},  {"i8", DType::I64}, {"u1", DType::U8},
    {"u2", DType::U16},  {"u4", DType::U32}, {"u8", DType::U64},
    {"f2", DType::F16},  {"f4", DType::F32}, {"f8", DType::F64}};

namespace {
struct Header {
  DType type = DType::F32;
  bool isBigEndian = false;
  bool isFortranOrder = false;
  SmallVector<int64_t> shape;
};

/// Reads the Python literal that describes an array:
/// `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
class HeaderParser {
public:
  explicit HeaderParser(StringRef text) : rest(text) {}
  Expected<Header> parse();

private:
  bool consume(StringRef token) {
    rest = rest.ltrim();
    return rest.consume_front(token);
  }
  std::optional<StringRef> parseString();
  Error parseType();
  Error parseOrder();
  Error parseShape();

  StringRef rest;
  Header header;
};
} // namespace

static Error damagedHeader() {
  return makeError("has a damaged header; save the array again");
}

std::optional<StringRef> HeaderParser::parseString() {
  for (StringRef mark : {"'", "\""}) {
    if (consume(mark) && rest.contains(mark)) {
      StringRef text;
      std::tie(text, rest) = rest.split(mark);
      return text;
    }
  }
  return std::nullopt;
}

static StringRef describeUnsupported(StringRef code) {
  switch (code.empty() ? ' ' : code[0]) {
  case 'O':
    return "Python objects";
  case 'S':
  case 'U':
    return "strings";
  case 'c':
    return "complex numbers";
  case 'M':
  case 'm':
    return "dates or times";
  case 'V':
    return "raw bytes (as a bfloat16 array is saved)";
  default:
    return "elements of an unknown type";
  }
}

Error HeaderParser::parseType() {
  if (consume("["))
    return makeError("holds a structured array, which kiln cannot read; save "
                     "one field as an array of its own");
  std::optional<StringRef> description = parseString();
  if (!description)
    return damagedHeader();
  header.isBigEndian = description->starts_with(">");
  StringRef code = description->ltrim("<>|=");
  for (auto [known, type] : kTypeCodes) {
    if (code == known) {
      header.type = type;
      return Error::success();
    }
  }
  return makeError("holds " + describeUnsupported(code) + ", dtype " +
                   quote(*description) +
                   "; kiln reads bools, integers and floats of up to 64 bits, "
                   "so convert it with astype");
}

Error HeaderParser::parseOrder() {
  header.isFortranOrder = consume("True");
  return header.isFortranOrder || consume("False") ? Error::success()
                                                   : damagedHeader();
}

Error HeaderParser::parseShape() {
  if (!consume("("))
    return damagedHeader();
  while (!consume(")")) {
    if (rest.consumeInteger(10, header.shape.emplace_back()))
      return damagedHeader();
    consume("L"); // Python 2 marked long integers.
    consume(",");
  }
  return Error::success();
}

Expected<Header> HeaderParser::parse() {
  std::map<StringRef, Error (HeaderParser::*)()> unread = {
      {"descr", &HeaderParser::parseType},
      {"fortran_order", &HeaderParser::parseOrder},
      {"shape", &HeaderParser::parseShape}};
  if (!consume("{"))
    return damagedHeader();
  while (!unread.empty()) {
    auto field = unread.extract(parseString().value_or(""));
    if (!field || !consume(":"))
      return damagedHeader();
    if (Error error = (this->*field.mapped())())
      return error;
    consume(",");
  }
  if (!consume("}"))
    return damagedHeader();
  return header;
}

/// Reorders data whose first axis varies fastest.
static Tensor fromFortranOrder(const Tensor &stored) {
  ArrayRef<int64_t> shape = stored.getShape();
  Tensor result(stored.getDType(), shape);
  int64_t elementBytes = getByteSize(stored.getDType());
  SmallVector<int64_t> strides = {elementBytes}, index(shape.size());
  for (int64_t size : shape)
    strides.push_back(strides.back() * size);

  const char *from = stored.getBytes().data();
  char *to = result.getMutableBytes().data();
  int64_t offset = 0;
  for (int64_t i = 0; i < result.getNumElements(); ++i) {
    std::memcpy(to + i * elementBytes, from + offset, elementBytes);
    for (int64_t axis = result.getRank() - 1; axis >= 0; --axis) {
      offset += strides[axis];
      if (++index[axis] < shape[axis])
        break;
      index[axis] = 0;
      offset -= strides[axis + 1];
    }
  }
  return result;
}

static Tensor swapBytes(const Tensor &stored) {
  Tensor result(stored.getDType(), stored.getShape());
  size_t size = getByteSize(stored.getDType());
  ArrayRef<char> from = stored.getBytes();
  for (size_t at = 0; at < from.size(); at += size)
    std::reverse_copy(from.begin() + at, from.begin() + at + size,
                      result.getMutableBytes().begin() + at);
  return result;
}

Tensor kiln::adoptBytes(DType type, ArrayRef<int64_t> shape, StringRef bytes,
                        std::shared_ptr<const void> owner) {
  return normalizeBools(Tensor::fromBytes(
      type, shape, {bytes.data(), bytes.size()}, std::move(owner)));
}

/// Removes all that precedes the data from `bytes`, and returns the header.
static Expected<StringRef> takeHeader(StringRef &bytes) {
  if (bytes.starts_with("PK"))
    return makeError("is an .npz archive, not one array; give it to --inputs");
  if (!bytes.consume_front(kMagic))
    return makeError("is not a .npy file; write one with numpy.save");
  if (bytes.size() < 6)
    return makeError("is cut short in its header");
  int version = bytes.bytes_begin()[0];
  if (version < 1 || version > 3)
    return makeError("has .npy format version " + Twine(version) +
                     ", and kiln reads 1 to 3");
  size_t length = version == 1 ? endian::read16le(bytes.data() + 2)
                               : endian::read32le(bytes.data() + 2);
  bytes = bytes.drop_front(version == 1 ? 4 : 6);
  if (length > bytes.size())
    return makeError("is cut short in its header");
  StringRef header = bytes.take_front(length);
  bytes = bytes.drop_front(length);
  return header;
}

Expected<Tensor> kiln::parseNpy(StringRef bytes,
                                std::shared_ptr<const void> owner) {
  Expected<StringRef> text = takeHeader(bytes);
  if (!text)
    return text.takeError();
  Expected<Header> header = HeaderParser(*text).parse();
  if (!header)
    return header.takeError();
  std::optional<int64_t> size = getCheckedByteSize(header->type, header->shape);
  if (!size)
    return damagedHeader();
  if (static_cast<size_t>(*size) > bytes.size())
    return makeError(
        "is cut short: " + describeTensor(header->type, header->shape) +
        " takes " + Twine(*size) + " bytes, but there are " +
        Twine(bytes.size()));

  Tensor tensor = adoptBytes(header->type, header->shape,
                             bytes.take_front(*size), std::move(owner));
  if (header->isBigEndian)
    tensor = swapBytes(tensor);
  if (header->isFortranOrder && *size > 0)
    tensor = fromFortranOrder(tensor);
  return tensor;
}

Expected<Tensor> kiln::readNpy(StringRef path) {
  auto file = readFile(path);
  if (!file)
    return file.takeError();
  Expected<Tensor> tensor = parseNpy((*file)->getBuffer(), *file);
  if (!tensor)
    return withSubject(quote(path), tensor.takeError());
  return tensor;
}

void kiln::writeNpy(const Tensor &tensor, raw_ostream &os) {
  constexpr size_t kAlignment = 64;
  bool widen = tensor.getDType() == DType::BF16;
  DType type = widen ? DType::F32 : tensor.getDType();
  const auto *code = llvm::find_if(
      kTypeCodes, [&](const auto &entry) { return entry.second == type; });

  std::string header;
  llvm::raw_string_ostream text(header);
  text << "{'descr': '" << (getByteSize(type) == 1 ? '|' : '<') << code->first
       << "', 'fortran_order': False, 'shape': (";
  llvm::interleaveComma(tensor.getShape(), text);
  text << (tensor.getRank() == 1 ? "," : "") << "), }";

  // Version 2 differs only in the width of the header's length.
  bool isLong = header.size() + kAlignment > UINT16_MAX;
  size_t start = kMagic.size() + (isLong ? 6 : 4);
  header.resize(llvm::alignTo(start + header.size() + 1, kAlignment) - start,
                ' ');
  header.back() = '\n';
  endian::Writer writer(os, llvm::endianness::little);
  os << kMagic << (isLong ? '\2' : '\1') << '\0';
  if (isLong)
    writer.write<uint32_t>(header.size());
  else
    writer.write<uint16_t>(header.size());
  os << header;

  if (widen)
    for (uint16_t bits : tensor.getValues<uint16_t>())
      writer.write(bfloatToFloat(bits));
  else
    os.write(tensor.getBytes().data(), tensor.getBytes().size());
}
