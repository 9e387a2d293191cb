//===- Markup.cpp - A model's names as text in DOT ------------------------===//

#include "Markup.h"

#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"

using namespace kiln;

std::string inspect::shorten(StringRef raw, size_t limit) {
  std::string text = escapeUnprintable(raw);
  SmallVector<size_t> starts;
  for (auto [index, c] : llvm::enumerate(text))
    if ((c & 0xC0) != 0x80)
      starts.push_back(index);
  if (starts.size() <= limit)
    return text;
  return text.substr(0, starts[limit / 2]) + "…" +
         text.substr(starts[starts.size() - limit / 2 + 1]);
}

std::string inspect::toMarkup(StringRef raw, size_t limit) {
  std::string text;
  llvm::raw_string_ostream os(text);
  for (char c : shorten(raw, limit))
    llvm::printHTMLEscaped(c == '\\' ? "\\\\" : StringRef(&c, 1), os);
  return text;
}

/// Graphviz undoes the escapes of a tooltip twice, and then copies anything
/// like an entity into the SVG. So the two characters that start an escape or
/// an entity are replaced by their wide forms.
std::string inspect::toTooltip(ArrayRef<std::string> lines) {
  constexpr size_t kMostLines = 24, kLongestLine = 140;
  std::string text;
  for (const std::string &line : lines.take_front(kMostLines)) {
    text += text.empty() ? "" : "\\n";
    for (char c : shorten(line, kLongestLine))
      text += c == '\\'  ? "＼"
              : c == '&' ? "＆"
              : c == '"' ? "\\\""
                         : StringRef(&c, 1);
  }
  return "\"" + (text.empty() ? " " : text) + "\"";
}

std::string inspect::toRow(StringRef raw, bool isBold) {
  return isBold ? "<tr><td><b>" + toMarkup(raw) + "</b></td></tr>"
                : R"(<tr><td><font point-size="9" color="#444444">)" +
                      toMarkup(raw, 64) + "</font></td></tr>";
}
