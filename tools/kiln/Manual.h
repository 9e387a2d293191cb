//===- Manual.h - The manual page, and completions for shells -------------===//

#ifndef KILN_TOOLS_KILN_MANUAL_H
#define KILN_TOOLS_KILN_MANUAL_H

#include "kiln/Support/LLVM.h"

namespace kiln {

/// Prints what `kiln --generate FORMAT` does.
Error printManual(StringRef format, StringRef version, raw_ostream &os);

} // namespace kiln

#endif // KILN_TOOLS_KILN_MANUAL_H
