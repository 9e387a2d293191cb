//===- CheckMessage.h - The messages of checks ----------------------------===//

#ifndef KILN_DIALECTS_KILN_IR_CHECKMESSAGE_H
#define KILN_DIALECTS_KILN_IR_CHECKMESSAGE_H

#include "llvm/ADT/StringRef.h"

#include <string>

namespace kiln {

/// `text` as part of the message of a `check` or `require`, where "{N}" would
/// stand for a detail.
inline std::string escapeBraces(llvm::StringRef text) {
  std::string pattern;
  for (char c : text)
    pattern.append(c == '{' ? 2 : 1, c);
  return pattern;
}

} // namespace kiln

#endif // KILN_DIALECTS_KILN_IR_CHECKMESSAGE_H
