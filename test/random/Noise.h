//===- Noise.h - Arithmetic that uses its freedom -------------------------===//
//
// docs/numerics.md lets compiled code differ from the interpreter: in the order
// of a sum, the last bits of a math function, and so on. This evaluates ops
// with random errors of just those sizes, and the others exactly.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_TEST_RANDOM_NOISE_H
#define KILN_TEST_RANDOM_NOISE_H

#include "kiln/Interpreter/Interpreter.h"

#include "llvm/ADT/DenseSet.h"

namespace kiln::check {

/// Whether the numerics leave open what `op` gives for `operands`, as they do
/// for a few ops on what is not finite.
bool isUnspecified(Operation *op, ArrayRef<Tensor> operands);

class Noise {
public:
  explicit Noise(mlir::func::FuncOp entry);

  /// Whether the entry has no freedom, so that every sample is the same.
  bool isSilent() const { return inexact.empty(); }

  /// Starts a run whose errors follow from `number`.
  void startSample(uint64_t number);

  /// An `Evaluator`.
  Tensor operator()(Operation *op, ArrayRef<Tensor> operands,
                    const SymbolValues &symbols);

private:
  /// An error of up to `steps` roundings at the size of `scale`, which by
  /// default is the element's own, and up to `floor` more.
  struct Allowance {
    double steps = 1, floor = 0;
    std::optional<Tensor> scale = std::nullopt;
  };

  Tensor disturb(const Tensor &exact, const Allowance &allowed);
  static Allowance getAllowance(Operation *op, ArrayRef<Tensor> operands,
                                const SymbolValues &symbols,
                                const Tensor &result);

  /// The floats that are computed with some freedom, or from such.
  llvm::DenseSet<Value> inexact;
  uint64_t sample = 0, state = 0;
};

} // namespace kiln::check

#endif // KILN_TEST_RANDOM_NOISE_H
