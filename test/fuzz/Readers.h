//===- Readers.h - What kiln-fuzz can fuzz --------------------------------===//

#ifndef KILN_TEST_FUZZ_READERS_H
#define KILN_TEST_FUZZ_READERS_H

#include "Mutators.h"

namespace kiln::fuzz {

struct Input {
  /// Where its files are, and the main one of them.
  std::string folder, path;
  /// Its part called "flags": lines such as "--output y".
  StringRef flags;
  /// Whether a model that is accepted also goes through the passes.
  bool lowers;
};

struct Reader {
  StringRef name;
  /// What the first part of an input is saved as.
  StringRef mainName;
  Mutator *mutate;
  /// Returns the error, if the input is refused.
  Error (*read)(const Input &input);
};

ArrayRef<Reader> getReaders();

} // namespace kiln::fuzz

#endif // KILN_TEST_FUZZ_READERS_H
