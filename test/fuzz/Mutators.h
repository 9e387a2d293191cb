//===- Mutators.h - Changes that keep a file nearly valid -----------------===//
//
// A change of random bytes seldom gets past a parser or a checksum. These know
// enough of each format to reach the code behind those.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_TEST_FUZZ_MUTATORS_H
#define KILN_TEST_FUZZ_MUTATORS_H

#include "kiln/Support/LLVM.h"

#include <random>
#include <string>

namespace kiln::fuzz {

class Random {
public:
  explicit Random(uint64_t seed) : engine(seed) {}

  uint64_t below(uint64_t limit) { return limit ? engine() % limit : 0; }
  bool oneIn(uint64_t count) { return below(count) == 0; }
  template <typename Range>
  decltype(auto) pick(Range &&range) {
    return range[below(std::size(range))];
  }

  /// A number near `old`, a small one, or one where arithmetic goes wrong.
  int64_t changeInteger(int64_t old);
  float makeFloat();

private:
  std::mt19937_64 engine;
};

/// Changes `content`. It may borrow from `donor`, which is of the same format.
using Mutator = void(std::string &content, StringRef donor, Random &random);

/// libFuzzer's own changes, which draw on the comparisons that it has seen.
Mutator mutateBytes;
Mutator mutateText;
/// Any protobuf message, in binary or as text.
Mutator mutateMessage;

Mutator mutateCheckpointIndex, mutateNpy, mutateSafetensors;

} // namespace kiln::fuzz

#endif // KILN_TEST_FUZZ_MUTATORS_H
