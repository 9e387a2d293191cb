//===- Oracle.h - Whether compiled results are right ----------------------===//
//
// The interpreter gives the expected values. Where compiled code gives others,
// the graph is interpreted again with `Noise`, and each element may differ by
// twice as much as the noise has moved it. So a tolerance follows from the
// graph's own conditioning, through gradients and loops too, and is zero where
// nothing rounds.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_TEST_RANDOM_ORACLE_H
#define KILN_TEST_RANDOM_ORACLE_H

#include "Noise.h"
#include "Outcome.h"
#include "kiln/Driver/Arguments.h"

#include <vector>

namespace kiln::check {

using Counts = std::map<std::string, int64_t>;

class Oracle {
public:
  /// `calls` follow one another on one instance.
  Oracle(mlir::func::FuncOp entry, ArrayRef<Arguments> calls);

  const Outcome &getExpected(size_t call) const {
    return references[call].outcome;
  }

  /// Fails if `actual` is wrong for that call. Otherwise adds to `counts` how
  /// closely it could be compared.
  Error judge(size_t call, const Outcome &actual, Counts &counts);

private:
  struct Reference {
    Outcome outcome;
    /// Whether anything goes: an op's result is unspecified, or noise has
    /// changed a shape or tipped a check.
    bool isOpen = false;
    /// How far noise has moved each element.
    std::map<std::string, std::vector<double>> spreads;
  };

  std::vector<Reference> interpretCalls(bool isNoisy);
  void addSample();
  Error compare(const Reference &reference, const Outcome &actual,
                Counts &counts) const;

  mlir::func::FuncOp entry;
  ArrayRef<Arguments> calls;
  Noise noise;
  int64_t sampleCount = 0;
  std::vector<Reference> references;
};

} // namespace kiln::check

#endif // KILN_TEST_RANDOM_ORACLE_H
