//===- Bundle.h - The files of one input ----------------------------------===//
//
// A fuzzer's input is one string, but a model can be several files. The string
// starts with the reader's main file, and each other follows a line that names
// it: "\n==kiln== flags\n". So an ordinary file is an input as it is.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_TEST_FUZZ_BUNDLE_H
#define KILN_TEST_FUZZ_BUNDLE_H

#include "kiln/Support/LLVM.h"

#include <string>

namespace kiln::fuzz {

struct Part {
  /// Empty for the main file.
  std::string name;
  std::string content;
};

using Bundle = SmallVector<Part, 0>;

Bundle split(StringRef input);
std::string join(const Bundle &bundle);

/// Replaces what `folder` holds. A part whose name is not plain is left out.
void unpack(const Bundle &bundle, StringRef folder, StringRef mainName);

} // namespace kiln::fuzz

#endif // KILN_TEST_FUZZ_BUNDLE_H
