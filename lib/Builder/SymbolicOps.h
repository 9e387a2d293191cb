//===- SymbolicOps.h - Ops on formulas instead of numbers -----------------===//

#ifndef KILN_LIB_BUILDER_SYMBOLICOPS_H
#define KILN_LIB_BUILDER_SYMBOLICOPS_H

#include "Kiln/IR/KilnOps.h"
#include "kiln/Builder/SizeFacts.h"

namespace kiln::build {

/// An element of a tensor, as a formula in the open dimensions. An integer or
/// a bool has the denominator 1, and no denominator is negative.
struct Fraction {
  /// How the float that the model computes relates to the fraction. Sizes are
  /// taken to be small enough for a float32 to hold them.
  enum class Accuracy : uint8_t { Exact, RoundedOnce, Approximate };

  Fraction(Dim numerator = 0, Dim denominator = 1,
           Accuracy accuracy = Accuracy::Exact);

  bool isInteger() const {
    return denominator == 1 && accuracy == Accuracy::Exact;
  }

  Dim numerator, denominator;
  Accuracy accuracy;
};

using Fractions = SmallVector<Fraction, 0>;

/// Conversions, which fail for what the other form cannot hold.
std::optional<Fractions> toFractions(const Tensor &tensor);
std::optional<Tensor> toTensor(ArrayRef<Fraction> elements, TensorType type);

/// The elements of the result of `op`, if formulas can express them.
std::optional<Fractions> evaluateSymbolically(Operation *op,
                                              ArrayRef<Fractions> operands,
                                              const SizeFacts &facts);

/// Whether `op` rounds an approximate value to an integer, so that its symbolic
/// result may be off by one.
bool isGuess(Operation *op, ArrayRef<Fractions> operands);

} // namespace kiln::build

#endif // KILN_LIB_BUILDER_SYMBOLICOPS_H
