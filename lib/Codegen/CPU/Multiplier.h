//===- Multiplier.h - One step of a contraction's tile --------------------===//
//
// A step adds the products of some elements of each row of A and a run of B's
// columns to a tile. It has one of three forms:
//
// - One element of A, by multiply-add. B may be narrow, and is widened.
// - The two or four narrow elements that fill 32 bits, by a dot product. B is
//   interleaved, and the nest's last loop is over these elements.
// - The four or eight that meet one word of block weights, by multiply-adds.
//   The nest's last loop is again over these elements.
//
//===----------------------------------------------------------------------===//

#ifndef KILN_LIB_CODEGEN_CPU_MULTIPLIER_H
#define KILN_LIB_CODEGEN_CPU_MULTIPLIER_H

#include "NestEmitter.h"

namespace kiln::codegen::cpu {

/// What the product of a contraction reads.
struct Factors {
  /// Gives nothing unless each element of A meets a contiguous run of B.
  static std::optional<Factors> match(const LoopNest &nest);

  const Access *a;
  /// B, and then any scales and zero points.
  SmallVector<const Access *, 3> b;
  /// The two as the body multiplies them.
  Value left, right;
  /// The elements of A in a step. If several, they are the nest's last loop.
  int64_t group = 1;
};

/// Passes `value` through an empty instruction, which LLVM cannot see through.
/// `registers` is the class of inline assembly that holds it.
Value hideFromOptimizer(Emitter &e, Value value, char registers);

class Multiplier {
public:
  Multiplier(NestEmitter &n, const Factors &factors);

  /// The registers that a step needs besides the sums, a vector of each operand
  /// and the broadcast element.
  int64_t countTemporaries(int64_t vectors) const;
  /// The steps worth having in one trip of a loop.
  int64_t getUnroll() const;
  /// The multiplying instructions in a step, for each vector of sums.
  int64_t countInstructions() const { return isDot() ? 1 : factors.group; }

  /// Adds a step to `sums`, which are row by row. `rows` point into A, and
  /// `columns` into each of the arrays of B.
  void emitStep(ValueRange rows, ValueRange columns, ArrayRef<Lanes> vectors,
                MutableArrayRef<Value> sums);

private:
  bool isDot() const;
  Value loadColumns(size_t array, ValueRange columns, int64_t vector,
                    Lanes lanes);
  Value computeRight(ValueRange loaded, int64_t place);
  Value emitDot(Value left, Value right, Value sum);
  Value spellOutDot(Value left, Value right, Value sum);

  NestEmitter &n;
  KernelEmitter &e;
  const Factors &factors;
  Type aType;
  /// The intrinsic for a dot product, if the CPU has one.
  std::string intrinsic;
};

} // namespace kiln::codegen::cpu

#endif // KILN_LIB_CODEGEN_CPU_MULTIPLIER_H
