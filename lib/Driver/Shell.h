//===- Shell.h - Words of a command for the user to paste -----------------===//

#ifndef KILN_LIB_DRIVER_SHELL_H
#define KILN_LIB_DRIVER_SHELL_H

#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"

namespace kiln {

/// `text` as one printable word of a shell's command.
inline std::string quoteForShell(StringRef text) {
  return "'" + llvm::join(llvm::split(escapeUnprintable(text), '\''), "'\\''") +
         "'";
}

} // namespace kiln

#endif // KILN_LIB_DRIVER_SHELL_H
