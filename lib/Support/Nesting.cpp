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

Expected<llvm::json::Value> kiln::parseJSON(StringRef text) {
  if (nestsTooDeep(getSyntax(text)))
    return makeError("it has " + limits::kSyntaxDepth.describe());
  return llvm::json::parse(text);
}
