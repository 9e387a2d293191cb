//===- MutateMessage.cpp - Changes to a protobuf message ------------------===//
//
// This needs no schema. Bytes that parse as a message are taken for one, and
// fields that the same numbers lead to are taken to mean the same.
//
//===----------------------------------------------------------------------===//

#include "Mutators.h"

#include "kiln/Support/Varint.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/LEB128.h"

#include <cstring>
#include <vector>

using namespace kiln;
using fuzz::Random;

namespace {
enum Wire : uint8_t { Varint = 0, Fixed64 = 1, Sized = 2, Fixed32 = 5 };

struct Field {
  uint64_t tag = Sized;
  uint64_t number = 0;
  /// A `Sized` field has these if it is a message, and `bytes` otherwise.
  std::vector<Field> fields = {};
  std::string bytes = {};

  Wire getWire() const { return Wire(tag & 7); }
};

/// A field in its message. The role is its tag with those of its two parents.
struct Place {
  Field *parent;
  size_t index;
  uint64_t role;

  Field &get() const { return parent->fields[index]; }
};
} // namespace

static bool takeVarint(StringRef &bytes, uint64_t &value) {
  std::optional<uint64_t> number = kiln::takeVarint(bytes);
  value = number.value_or(0);
  return number.has_value();
}

static void putVarint(std::string &out, uint64_t value) {
  llvm::raw_string_ostream os(out);
  llvm::encodeULEB128(value, os);
}

static std::string print(const Field &message) {
  std::string out = message.bytes;
  for (const Field &field : message.fields) {
    putVarint(out, field.tag);
    std::string content = print(field);
    if (field.getWire() == Varint || field.getWire() == Sized)
      putVarint(out, field.getWire() == Sized ? content.size() : field.number);
    out += content;
  }
  return out;
}

static Field parse(StringRef bytes, int depth = 0) {
  constexpr int kMaxDepth = 200, kMaxTag = 1 << 10;
  Field plain = {.bytes = bytes.str()}, message;
  if (depth == kMaxDepth || llvm::all_of(bytes, llvm::isPrint))
    return plain;
  while (!bytes.empty()) {
    Field field;
    if (!takeVarint(bytes, field.tag) || field.tag < 8 || field.tag > kMaxTag)
      return plain;
    Wire wire = field.getWire();
    uint64_t size = wire == Fixed64 ? 8 : wire == Fixed32 ? 4 : 0;
    bool isValid = wire == Varint  ? takeVarint(bytes, field.number)
                   : wire == Sized ? takeVarint(bytes, size)
                                   : size != 0;
    if (!isValid || size > bytes.size())
      return plain;
    if (wire == Sized) {
      Field inner = parse(bytes.take_front(size), depth + 1);
      field.fields = std::move(inner.fields);
      field.bytes = std::move(inner.bytes);
    } else {
      field.bytes = bytes.take_front(size);
    }
    bytes = bytes.drop_front(size);
    message.fields.push_back(std::move(field));
  }
  return message;
}

static void listPlaces(Field &message, uint64_t role,
                       std::vector<Place> &places) {
  for (auto [index, field] : llvm::enumerate(message.fields)) {
    uint64_t inner = (role << 16 | field.tag) & ((uint64_t(1) << 48) - 1);
    places.push_back({&message, index, inner});
    listPlaces(field, inner, places);
  }
}

static std::vector<Place> listPlaces(Field &message) {
  std::vector<Place> places;
  listPlaces(message, 0, places);
  return places;
}

/// Changes one element of an array, whose type is a guess.
static void changeElement(std::string &bytes, Random &random) {
  if (random.oneIn(4)) {
    std::string changed;
    StringRef rest = bytes;
    uint64_t chosen = random.below(bytes.size()), value = 0;
    for (uint64_t i = 0; takeVarint(rest, value); ++i)
      putVarint(changed, i == chosen ? random.changeInteger(int64_t(value))
                                     : int64_t(value));
    bytes = changed;
    return;
  }
  size_t width = bytes.size() % 8 == 0 && random.oneIn(2) ? 8 : 4;
  if (bytes.size() < width)
    return;
  char *element = &bytes[random.below(bytes.size() / width) * width];
  int64_t integer = 0;
  std::memcpy(&integer, element, width);
  integer = random.changeInteger(integer);
  std::memcpy(element, &integer, width);
  if (float real = random.makeFloat(); width == 4 && random.oneIn(3))
    std::memcpy(element, &real, width);
}

/// Changes a size of a tensor, and its data to match.
static void resizeTensor(const Place &data, Random &random) {
  constexpr uint64_t kMaxSize = 6;
  std::string &bytes = data.get().bytes;
  std::vector<Place> sizes = listPlaces(*data.parent);
  std::erase_if(sizes, [&](const Place &place) {
    return place.get().number == 0 || bytes.size() % place.get().number;
  });
  if (sizes.empty() || bytes.empty())
    return;
  uint64_t &size = random.pick(sizes).get().number;
  size_t row = bytes.size() / size;
  size = random.below(kMaxSize);
  while (bytes.size() < size * row)
    bytes += bytes;
  bytes.resize(size * row);
}

static void changeValue(const Place &place, Random &random) {
  Field &field = place.get();
  bool isText = llvm::all_of(field.bytes, llvm::isPrint);
  if (field.getWire() == Varint)
    field.number = random.changeInteger(int64_t(field.number));
  else if (field.getWire() != Sized)
    std::memcpy(field.bytes.data(), std::array{random.makeFloat()}.data(), 4);
  else if (isText || random.oneIn(8))
    fuzz::mutateText(field.bytes, field.bytes, random);
  else if (random.oneIn(3))
    resizeTensor(place, random);
  else
    changeElement(field.bytes, random);
}

void fuzz::mutateMessage(std::string &content, StringRef donor,
                         Random &random) {
  Field message = parse(content), other = parse(donor);
  std::vector<Place> places = listPlaces(message);
  if (places.empty() || random.oneIn(64))
    return mutateText(content, donor, random);

  // Names outnumber all else, and a changed one mostly just dangles.
  Place place = random.pick(places);
  for (int tries = 0; tries < 2 && !place.get().bytes.empty() &&
                      llvm::all_of(place.get().bytes, llvm::isPrint);
       ++tries)
    place = random.pick(places);
  std::vector<Place> alike = listPlaces(other);
  std::erase_if(alike, [&](Place &it) { return it.role != place.role; });
  Field borrowed = alike.empty() ? place.get() : random.pick(alike).get();

  std::vector<Field> &siblings = place.parent->fields;
  auto position = siblings.begin() + ptrdiff_t(place.index);
  uint64_t choice = random.below(8);
  if (choice == 0)
    siblings.erase(position);
  else if (choice == 1)
    siblings.insert(position + 1, std::move(borrowed));
  else if (choice == 2 || !position->fields.empty())
    *position = std::move(borrowed);
  else
    changeValue(place, random);
  content = print(message);
}
