//===- Advice.cpp - Remedies that only the command line has ---------------===//

#include "kiln/Support/Advice.h"

#include <atomic>

static std::atomic<bool> isOmitted;

std::string kiln::adviseCommandLine(const Twine &text) {
  return isOmitted ? "" : text.str();
}

void kiln::omitCommandLineAdvice() { isOmitted = true; }
