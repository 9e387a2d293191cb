//===- Advice.h - Remedies that only the command line has -----------------===//

#ifndef KILN_SUPPORT_ADVICE_H
#define KILN_SUPPORT_ADVICE_H

#include "kiln/Support/LLVM.h"

#include <string>

namespace kiln {

/// `text`, which ends a message with a remedy in terms of flags or NumPy, or ""
/// in a program that has neither.
std::string adviseCommandLine(const Twine &text);

/// Says that this program uses the C++ graph API, and not the command line.
void omitCommandLineAdvice();

} // namespace kiln

#endif // KILN_SUPPORT_ADVICE_H
