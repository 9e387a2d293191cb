//===- Text.cpp - Names in messages ---------------------------------------===//

#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Unicode.h"

using namespace kiln;

/// The bytes in the printable character that starts `text`, or 0.
static size_t getPrintableLength(StringRef text) {
  const llvm::UTF8 *next = text.bytes_begin();
  llvm::UTF32 code = 0;
  if (llvm::convertUTF8Sequence(&next, text.bytes_end(), &code,
                                llvm::strictConversion) != llvm::conversionOK ||
      !llvm::sys::unicode::isPrintable(static_cast<int>(code)))
    return 0;
  return next - text.bytes_begin();
}

std::string kiln::escapeUnprintable(StringRef text) {
  std::string result;
  while (!text.empty()) {
    size_t length = getPrintableLength(text);
    if (length)
      result += text.take_front(length);
    else if (text[0] == '\n')
      result += "\\n";
    else
      result += "\\x" + llvm::toHex(text.take_front());
    text = text.drop_front(std::max<size_t>(length, 1));
  }
  return result;
}

std::string kiln::quote(StringRef name) {
  return "'" + escapeUnprintable(name) + "'";
}

std::string kiln::quoteAll(ArrayRef<std::string> names) {
  constexpr size_t kMaxListed = 16;
  if (names.empty())
    return "none";
  std::string text =
      llvm::join(llvm::map_range(names.take_front(kMaxListed), quote), ", ");
  if (names.size() > kMaxListed)
    text += " and " + std::to_string(names.size() - kMaxListed) + " more";
  return text;
}

StringRef kiln::findClosest(StringRef name, ArrayRef<std::string> candidates) {
  // Nobody has typed such a name, and comparing it takes quadratic time.
  constexpr size_t kMaxLength = 512;
  if (name.size() > kMaxLength)
    return {};
  StringRef best;
  // Of two equally distant candidates, one of the same length is the likelier.
  std::pair<size_t, bool> limit = {name.size() / 4 + 2, false};
  for (StringRef candidate : candidates) {
    std::pair<size_t, bool> distance = {
        name.edit_distance_insensitive(candidate),
        candidate.size() != name.size()};
    if (distance < limit) {
      best = candidate;
      limit = distance;
    }
  }
  return best;
}
