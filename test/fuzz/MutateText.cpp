//===- MutateText.cpp - Changes to numbers, bytes and text ----------------===//

#include "Mutators.h"

#include "llvm/ADT/StringExtras.h"

#include <limits>

using namespace kiln;
using fuzz::Random;

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t maxSize);

int64_t Random::changeInteger(int64_t old) {
  constexpr int kBits[] = {7, 8, 15, 16, 20, 26, 30, 31, 32, 40, 46, 62, 63};
  if (oneIn(4))
    return int64_t(uint64_t(old) + below(5) - 2);
  if (!oneIn(3))
    return int64_t(below(oneIn(4) ? 70 : 8)) - 2;
  uint64_t edge = (uint64_t(1) << pick(kBits)) + below(3) - 1;
  return int64_t(oneIn(3) ? -edge : edge);
}

float Random::makeFloat() {
  using Limits = std::numeric_limits<float>;
  constexpr float kEdges[] = {0,
                              0.5F,
                              1,
                              3,
                              1e-20F,
                              1e5F,
                              3e9F,
                              1e19F,
                              Limits::denorm_min(),
                              Limits::max(),
                              Limits::infinity(),
                              Limits::quiet_NaN()};
  return oneIn(3) ? -pick(kEdges) : pick(kEdges);
}

void fuzz::mutateBytes(std::string &content, StringRef, Random &) {
  constexpr size_t kRoom = 64;
  size_t size = content.size();
  content.resize(size + kRoom);
  content.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t *>(content.data()),
                                  size, content.size()));
}

namespace {
/// What can take the place of another of its kind.
enum class Kind : uint8_t { Number, Word, Value, Op, Group, Line };
} // namespace

static bool isWordPart(char c) { return llvm::isAlnum(c) || c == '_'; }

/// The length of the piece of `kind` that starts at `at`, or 0.
static size_t measure(StringRef text, size_t at, Kind kind) {
  StringRef rest = text.substr(at);
  char before = at ? text[at - 1] : '\n';
  size_t word = isWordPart(before) ? 0 : rest.take_while(isWordPart).size();
  switch (kind) {
  case Kind::Number:
    return before != '%' && llvm::isDigit(rest[0]) ? word : 0;
  case Kind::Word:
    return llvm::isAlpha(rest[0]) ? word : 0;
  case Kind::Value:
    return before == '%' ? word : 0;
  case Kind::Op:
    return before == '.' && llvm::isAlpha(rest[0]) ? word : 0;
  case Kind::Group:
    return before == '[' || before == '('
               ? rest.substr(0, rest.find_first_of("])")).size()
               : 0;
  case Kind::Line:
    return before == '\n' ? rest.split('\n').first.size() : 0;
  }
  return 0;
}

static StringRef pickPiece(StringRef text, Kind kind, Random &random) {
  SmallVector<StringRef, 0> pieces;
  for (size_t at : llvm::seq(text.size()))
    if (size_t length = measure(text, at, kind))
      pieces.push_back(text.substr(at, length));
  return pieces.empty() ? StringRef() : random.pick(pieces);
}

void fuzz::mutateText(std::string &content, StringRef donor, Random &random) {
  constexpr Kind kKinds[] = {Kind::Number, Kind::Number, Kind::Word,
                             Kind::Value,  Kind::Op,     Kind::Group,
                             Kind::Line};
  Kind kind = random.pick(kKinds);
  StringRef piece = pickPiece(content, kind, random);
  if (piece.empty() || random.oneIn(8))
    return mutateBytes(content, donor, random);
  std::string replacement = pickPiece(donor, kind, random).str();
  if (int64_t old = 0; kind == Kind::Number && !piece.getAsInteger(10, old))
    replacement = std::to_string(random.changeInteger(old));
  else if (kind == Kind::Line || (kind == Kind::Group && random.oneIn(2)))
    replacement = random.oneIn(3)      ? ""
                  : kind == Kind::Line ? piece.str() + "\n" + replacement
                                       : piece.str() + ", " + replacement;
  size_t start = piece.data() - content.data(), length = piece.size();
  // A size is spelled in many places, which mostly have to agree.
  if (kind == Kind::Line || random.oneIn(2)) {
    content.replace(start, length, replacement);
    return;
  }
  std::string changed;
  for (size_t at = 0; at < content.size();) {
    bool matches = StringRef(content).substr(at, length) == piece &&
                   measure(content, at, kind) == length;
    changed += matches ? replacement : content.substr(at, 1);
    at += matches ? length : 1;
  }
  content = changed;
}
