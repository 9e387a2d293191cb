//===- Nesting.cpp - Guarding parsers that recurse ------------------------===//

#include "kiln/Support/Nesting.h"

#include "kiln/Support/Limits.h"

#include "llvm/Support/JSON.h"

using namespace kiln;

std::string kiln::getSyntax(StringRef text) {
  std::string syntax;
  bool isInString = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"')
      isInString = !isInString;
    else if (isInString)
      i += text[i] == '\\';
    else if (text.substr(i).starts_with("//"))
      i = std::min(text.find_first_of("\r\n", i), text.size());
    else
      syntax += text[i];
  }
  return syntax;
}

bool kiln::nestsTooDeep(StringRef syntax) {
  constexpr StringRef kOpening = "([{<", kClosing = ")]}>";
  std::string awaited;
  for (size_t i = 0; i < syntax.size(); ++i) {
    char c = syntax[i];
    if (syntax.substr(i).starts_with("->"))
      ++i;
    else if (kOpening.contains(c))
      awaited += kClosing[kOpening.find(c)];
    else if (awaited.ends_with(c))
      awaited.pop_back();
    if (std::ssize(awaited) > limits::kSyntaxDepth.most)
      return true;
  }
  return false;
}

/// LLVM casts a double of 2^63 to int64_t, which cannot hold it. It knows
/// better for the same number as an unsigned integer.
static void guardIntegers(llvm::json::Value &value) {
  if (llvm::json::Array *array = value.getAsArray())
    llvm::for_each(*array, guardIntegers);
  else if (llvm::json::Object *object = value.getAsObject())
    llvm::for_each(llvm::make_second_range(*object), guardIntegers);
  else if (value.getAsNumber() == 0x1p63 && !value.getAsUINT64())
    value = uint64_t(1) << 63;
}

Expected<llvm::json::Value> kiln::parseJSON(StringRef text) {
  if (nestsTooDeep(getSyntax(text)))
    return makeError("it has " + limits::kSyntaxDepth.describe());
  Expected<llvm::json::Value> value = llvm::json::parse(text);
  if (value)
    guardIntegers(*value);
  return value;
}
